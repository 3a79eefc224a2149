#include "shoal/client.h"

#include "ps/api/configs.h"
#include "ps/api/connection.h"

namespace shoal::v1 {
namespace {

using api::EntryPtr;
using api::Session;

template <typename Options>
auto create_task(std::string name, Array value, Options options) {
  return [name = std::move(name), value = std::move(value),
          options = std::move(options)](Session& session) {
    return session.create(api::make_config(name, value.dims(), options), value);
  };
}

auto create_dynamic_task(std::string name, int64_t dim, TableOptions options) {
  return [name = std::move(name), dim, options = std::move(options)](Session& session) {
    return session.create(api::make_dynamic_config(name, dim, options), {});
  };
}

auto lookup_task(std::string name) {
  return [name = std::move(name)](Session& session) { return session.lookup(name); };
}

std::vector<EntryPtr> list_task(Session& session) { return session.list(); }

auto pull_many_task(std::vector<EntryPtr> entries) {
  return [entries = std::move(entries)](Session& session) { return session.pull_dense(entries); };
}

auto push_many_task(std::vector<api::PartGradient> gradients, PushOptions options) {
  return [gradients = std::move(gradients), options](Session& session) {
    return session.push(gradients, options);
  };
}

// The servers have working folders of their own.
Path absolute_folder(const Path& folder) {
  if (folder.empty()) throw InputError("the path of a checkpoint folder is empty");
  return std::filesystem::absolute(folder);
}

auto save_task(const Path& folder) {
  return [folder](Session& session) { return session.client().save(absolute_folder(folder)); };
}

auto load_task(const Path& folder) {
  return [folder](Session& session) { session.client().load(absolute_folder(folder)); };
}

Status status_task(Session& session) { return api::describe(session.client().status()); }

// Makes a handle on a thread of the future's own, because a task must not own the connection.
template <typename Found, typename Make>
auto then_make(std::future<Found> found, Make make) {
  return std::async(
      std::launch::async,
      [found = std::move(found), make = std::move(make)]() mutable { return make(found.get()); });
}

}  // namespace

// Converts between handles and what tasks know of them.
struct Client::Handles {
  std::shared_ptr<api::Connection> connection;

  Parameter operator()(const EntryPtr& entry) const { return {connection, entry}; }

  std::vector<Parameter> operator()(const std::vector<EntryPtr>& entries) const {
    std::vector<Parameter> parameters;
    parameters.reserve(entries.size());
    for (const EntryPtr& entry : entries) parameters.push_back((*this)(entry));
    return parameters;
  }

  auto as_tables() const {
    return [*this](const EntryPtr& entry) { return Table((*this)(entry)); };
  }

  const EntryPtr& entry(const Parameter& parameter) const {
    if (parameter.connection_ != connection) {
      throw InvalidArgumentError(
          fmt::format("this handle of '{}' belongs to another client", parameter.name()));
    }
    return parameter.entry_;
  }

  std::vector<EntryPtr> entries(const std::vector<Parameter>& parameters) const {
    std::vector<EntryPtr> found;
    found.reserve(parameters.size());
    for (const Parameter& parameter : parameters) found.push_back(entry(parameter));
    return found;
  }

  std::vector<api::PartGradient> gradients(std::vector<Update> updates) const {
    std::vector<api::PartGradient> found;
    found.reserve(updates.size());
    for (Update& update : updates) {
      api::Part part{.entry = entry(update.parameter), .bags = std::move(update.bags)};
      if (part.entry->config.is_table() || part.bags || !update.keys.empty()) {
        part.keys = std::move(update.keys);
      }
      found.push_back({std::move(part), std::move(update.gradient), update.lr});
    }
    return found;
  }
};

Client::Client(const std::string& address, const ClientOptions& options)
    : connection_(api::Connection::open(address, options)) {}

std::future<Client> connect_async(const std::string& address, const ClientOptions& options) {
  return std::async(std::launch::async, connect, address, options);
}

int Client::servers() const { return connection_->servers(); }

Client::Handles Client::handles() const { return {connection_}; }

Parameter Client::create(std::string name, Array value, ParameterOptions options) const {
  return handles()(
      connection_->run(create_task(std::move(name), std::move(value), std::move(options))));
}
std::future<Parameter> Client::create_async(std::string name, Array value,
                                            ParameterOptions options) const {
  return then_make(
      connection_->submit(create_task(std::move(name), std::move(value), std::move(options))),
      handles());
}

Table Client::create_table(std::string name, int64_t dim, TableOptions options) const {
  return handles().as_tables()(
      connection_->run(create_dynamic_task(std::move(name), dim, std::move(options))));
}
std::future<Table> Client::create_table_async(std::string name, int64_t dim,
                                              TableOptions options) const {
  return then_make(
      connection_->submit(create_dynamic_task(std::move(name), dim, std::move(options))),
      handles().as_tables());
}

Table Client::create_table(std::string name, Array value, TableOptions options) const {
  return handles().as_tables()(
      connection_->run(create_task(std::move(name), std::move(value), std::move(options))));
}
std::future<Table> Client::create_table_async(std::string name, Array value,
                                              TableOptions options) const {
  return then_make(
      connection_->submit(create_task(std::move(name), std::move(value), std::move(options))),
      handles().as_tables());
}

Parameter Client::parameter(std::string name) const {
  return handles()(connection_->run(lookup_task(std::move(name))));
}
std::future<Parameter> Client::parameter_async(std::string name) const {
  return then_make(connection_->submit(lookup_task(std::move(name))), handles());
}

Table Client::table(std::string name) const { return Table(parameter(std::move(name))); }
std::future<Table> Client::table_async(std::string name) const {
  return then_make(connection_->submit(lookup_task(std::move(name))), handles().as_tables());
}

std::vector<Parameter> Client::parameters() const { return handles()(connection_->run(list_task)); }
std::future<std::vector<Parameter>> Client::parameters_async() const {
  return then_make(connection_->submit(list_task), handles());
}

std::vector<Value> Client::pull(const std::vector<Parameter>& parameters) const {
  return connection_->run(pull_many_task(handles().entries(parameters)));
}
std::future<std::vector<Value>> Client::pull_async(const std::vector<Parameter>& parameters) const {
  return connection_->submit(pull_many_task(handles().entries(parameters)));
}

PushResult Client::push(std::vector<Update> updates, PushOptions options) const {
  return connection_->run(push_many_task(handles().gradients(std::move(updates)), options));
}
std::future<PushResult> Client::push_async(std::vector<Update> updates, PushOptions options) const {
  return connection_->submit(push_many_task(handles().gradients(std::move(updates)), options));
}

Path Client::save(const Path& folder) const { return connection_->run(save_task(folder)); }
std::future<Path> Client::save_async(const Path& folder) const {
  return connection_->submit(save_task(folder));
}

void Client::load(const Path& folder) const { connection_->run(load_task(folder)); }
std::future<void> Client::load_async(const Path& folder) const {
  return connection_->submit(load_task(folder));
}

Status Client::status() const { return connection_->run(status_task); }
std::future<Status> Client::status_async() const { return connection_->submit(status_task); }

Traffic Client::traffic() const {
  return connection_->run([](Session& session) {
    const ps::Traffic traffic = session.client().traffic();
    return Traffic{traffic.tensor_bytes_sent, traffic.tensor_bytes_received};
  });
}

void Client::close() const { connection_->close(); }

bool Client::is_closed() const { return connection_->is_closed(); }

}  // namespace shoal::v1
