#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "ps/client/standing_client.h"
#include "shoal/client.h"

namespace shoal::api {

// A parameter as its handles know it. Immutable.
struct Entry {
  int id = 0;
  ps::ParameterConfig config;
  v1::ParameterConfig described;
};

using EntryPtr = std::shared_ptr<Entry>;

// A part of a parameter: all of a dense one, or some rows or bags of a table.
struct Part {
  EntryPtr entry;
  std::optional<v1::Keys> keys{};
  std::optional<v1::Bags> bags{};
};

struct PartGradient {
  Part part;
  v1::Array values;
  std::optional<double> lr{};
};

// Adds shapes, the last pulled values and staged buffers to a StandingClient. For one thread at a
// time. It throws the internal errors.
class Session {
 public:
  Session(const ps::ClientOptions& options, const std::optional<ps::Group>& group)
      : client_(options, group) {}

  ps::StandingClient& client() { return client_; }

  EntryPtr create(const ps::ParameterConfig& config, const v1::Array& initial);
  EntryPtr lookup(const std::string& name);
  std::vector<EntryPtr> list();

  std::vector<v1::Value> pull_dense(const std::vector<EntryPtr>& entries);
  v1::Value read(const Part& part, const std::string& buffer, v1::ReadMode mode);
  v1::PushResult push(const std::vector<PartGradient>& gradients, const v1::PushOptions& options);

  v1::Value get_buffer(const Part& part, const std::string& buffer);
  void stage(Part part, const std::string& buffer, const v1::Array& values);
  int64_t publish(const Entry& entry);
  void discard_staged(const Entry& entry) { staged_.erase(entry.id); }

 private:
  struct Staged {
    std::string name;
    int buffer = 0;
    v1::Keys keys;
    v1::Array values;
  };

  ps::StandingClient client_;
  // By id.
  std::map<int, v1::Value> pulled_;
  std::map<int, std::vector<Staged>> staged_;
};

}  // namespace shoal::api
