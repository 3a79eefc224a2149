#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shoal/parameter.h"
#include "shoal/status.h"

namespace shoal::v1 {

// One parameter's part of a push. Keys and bags are for tables.
struct Update {
  Parameter parameter;
  Array gradient{};
  Keys keys{};
  std::optional<Bags> bags{};
  std::optional<double> lr{};  // In place of the optimizer's, for this update.
};

struct PushOptions {
  // Scales the step's whole gradient down to this norm, as torch's clip_grad_norm_ does.
  std::optional<double> clip_norm{};
  int64_t rows = 1;  // What the push adds to Status::dropped_rows if it comes too late.
};

// A connection to a cluster. Copies share it, and may be used from any thread, but not from a
// forked process. It closes when the last copy and the last of its handles have gone, after
// finishing the calls that are under way.
//
// Calls take effect in the order in which they were made, whether they block or return a future.
// Waits for updates are outside that order. An `_async` call reports a refusal or failure through
// its future, and blocks only while 1024 others are pending. Every call is all or nothing across
// the servers.
class Client {
 public:
  // Takes HOST:PORT, tcp://HOST:PORT or ipc://PATH, and waits for a cluster that is still starting.
  explicit Client(const std::string& address, const ClientOptions& options = {});

  int servers() const;

  // Makes version 0 of a dense parameter. If one has this name and config already, returns that and
  // ignores the values. Throws ConflictError if its config differs.
  Parameter create(std::string name, Array value, ParameterOptions options = {}) const;
  std::future<Parameter> create_async(std::string name, Array value,
                                      ParameterOptions options = {}) const;

  // The same for a dynamic table, which starts empty and takes any key.
  Table create_table(std::string name, int64_t dim, TableOptions options = {}) const;
  std::future<Table> create_table_async(std::string name, int64_t dim,
                                        TableOptions options = {}) const;

  // The same for a static table, whose keys are the row numbers of `value`.
  Table create_table(std::string name, Array value, TableOptions options = {}) const;
  std::future<Table> create_table_async(std::string name, Array value,
                                        TableOptions options = {}) const;

  Parameter parameter(std::string name) const;
  std::future<Parameter> parameter_async(std::string name) const;

  Table table(std::string name) const;
  std::future<Table> table_async(std::string name) const;

  // By id, tables included.
  std::vector<Parameter> parameters() const;
  std::future<std::vector<Parameter>> parameters_async() const;

  // Dense parameters as they were at one instant.
  std::vector<Value> pull(const std::vector<Parameter>& parameters) const;
  std::future<std::vector<Value>> pull_async(const std::vector<Parameter>& parameters) const;

  // Updates several parameters at one instant. The workers of a group must push the same sets.
  PushResult push(std::vector<Update> updates, PushOptions options = {}) const;
  std::future<PushResult> push_async(std::vector<Update> updates, PushOptions options = {}) const;

  // Writes every parameter with its optimizer state, as of one instant, to a new folder inside
  // `folder`, and returns its path. Other clients go on meanwhile. Every server must see `folder`.
  std::filesystem::path save(const std::filesystem::path& folder) const;
  std::future<std::filesystem::path> save_async(const std::filesystem::path& folder) const;

  // Takes what `save` returned, or the latest checkpoint in a folder or run. Creates the parameters
  // that are missing, and gives a new version to those that exist.
  void load(const std::filesystem::path& folder) const;
  std::future<void> load_async(const std::filesystem::path& folder) const;

  Status status() const;
  std::future<Status> status_async() const;

  // Of this connection.
  Traffic traffic() const;

  // Leaves the group, and ends pending and later calls with ConnectionError.
  void close() const;
  bool is_closed() const;

 private:
  struct Handles;
  Handles handles() const;

  std::shared_ptr<api::Connection> connection_;
};

inline Client connect(const std::string& address, const ClientOptions& options = {}) {
  return Client(address, options);
}

std::future<Client> connect_async(const std::string& address, const ClientOptions& options = {});

}  // namespace shoal::v1
