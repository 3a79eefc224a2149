#pragma once

#include <vector>

#include "trainer/job.h"

namespace shoal {

// The sizes that decide a job's memory.
struct JobFootprint {
  struct Parameter {
    ps::ParameterConfig config;
    int64_t rows = 0;  // Of a dynamic table, those that it will have.
    bool is_on_servers = true;

    int64_t weights() const {
      return config.is_table() ? rows * config.row_width() : element_count(config.shape);
    }
  };

  std::vector<Parameter> parameters;
  int64_t frozen_bytes = 0;
  int64_t step_bytes = 0;   // A worker's planned buffers, and the table rows of its batch.
  int64_t slice_bytes = 0;  // A worker's inputs for one step.
  int64_t data_bytes = 0;   // Of the training files.
};

// What one process needs at its peak.
struct ProcessMemory {
  struct Part {
    std::string_view name;
    int64_t bytes;
  };

  std::vector<Part> parts;

  int64_t bytes() const;
};

ProcessMemory server_memory(const JobFootprint& footprint, const ClusterConfig& cluster);
ProcessMemory worker_memory(const JobFootprint& footprint);

}  // namespace shoal
