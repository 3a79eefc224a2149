#include "shoal/parameter.h"

#include "ps/api/connection.h"
#include "ps/buffers.h"

namespace shoal::v1 {
namespace {

using api::EntryPtr;
using api::Part;
using api::Session;

auto version_task(int id) {
  return [id](Session& session) { return session.client().version(id); };
}

auto pull_task(EntryPtr entry) {
  return [entry = std::move(entry)](Session& session) { return session.pull_dense({entry})[0]; };
}

auto rows_task(Part part, ReadMode mode) {
  return [part = std::move(part), mode](Session& session) {
    return session.read(part, "value", mode);
  };
}

auto push_task(Part part, Array values) {
  std::vector<api::PartGradient> gradients;
  gradients.push_back({std::move(part), std::move(values)});
  return
      [gradients = std::move(gradients)](Session& session) { return session.push(gradients, {}); };
}

auto get_task(Part part, std::string buffer) {
  return [part = std::move(part), buffer = std::move(buffer)](Session& session) {
    return session.get_buffer(part, buffer);
  };
}

auto set_task(Part part, std::string buffer, Array values) {
  return [part = std::move(part), buffer = std::move(buffer), values = std::move(values)](
             Session& session) mutable { session.stage(std::move(part), buffer, values); };
}

auto publish_task(EntryPtr entry) {
  return [entry = std::move(entry)](Session& session) { return session.publish(*entry); };
}

auto discard_task(EntryPtr entry) {
  return [entry = std::move(entry)](Session& session) { session.discard_staged(*entry); };
}

auto size_task(int id) {
  return [id](Session& session) { return session.client().row_count(id); };
}

auto keys_task(int id) {
  return [id](Session& session) { return session.client().keys(id); };
}

}  // namespace

int Parameter::id() const { return entry_->id; }

const ParameterConfig& Parameter::config() const { return entry_->described; }

std::vector<std::string> Parameter::buffer_names() const {
  const std::vector<std::string_view> names = ps::buffer_names(entry_->config);
  return {names.begin(), names.end()};
}

int64_t Parameter::version() const { return connection_->run(version_task(id())); }
std::future<int64_t> Parameter::version_async() const {
  return connection_->submit(version_task(id()));
}

Value Parameter::pull() const { return connection_->run(pull_task(entry_)); }
std::future<Value> Parameter::pull_async() const { return connection_->submit(pull_task(entry_)); }

PushResult Parameter::push(Array gradient) const {
  return connection_->run(push_task({entry_}, std::move(gradient)));
}
std::future<PushResult> Parameter::push_async(Array gradient) const {
  return connection_->submit(push_task({entry_}, std::move(gradient)));
}

Value Parameter::get_buffer(std::string buffer) const {
  return connection_->run(get_task({entry_}, std::move(buffer)));
}
std::future<Value> Parameter::get_buffer_async(std::string buffer) const {
  return connection_->submit(get_task({entry_}, std::move(buffer)));
}

void Parameter::set_buffer(std::string buffer, Array values) const {
  connection_->run(set_task({entry_}, std::move(buffer), std::move(values)));
}
std::future<void> Parameter::set_buffer_async(std::string buffer, Array values) const {
  return connection_->submit(set_task({entry_}, std::move(buffer), std::move(values)));
}

int64_t Parameter::set_value_updated() const { return connection_->run(publish_task(entry_)); }
std::future<int64_t> Parameter::set_value_updated_async() const {
  return connection_->submit(publish_task(entry_));
}

void Parameter::discard_staged() const { connection_->run(discard_task(entry_)); }
std::future<void> Parameter::discard_staged_async() const {
  return connection_->submit(discard_task(entry_));
}

int64_t Parameter::wait_for_update(int64_t seen_version, std::optional<Seconds> timeout) const {
  return connection_->await(connection_->make_wait(*entry_, seen_version, timeout));
}
std::future<int64_t> Parameter::wait_for_update_async(int64_t seen_version,
                                                      std::optional<Seconds> timeout) const {
  return connection_->watcher().add(connection_->make_wait(*entry_, seen_version, timeout));
}

Table::Table(const Parameter& parameter) : Parameter(parameter) {
  if (!entry_->config.is_table()) {
    throw InvalidArgumentError(fmt::format("'{}' is dense, not a table", name()));
  }
}

int64_t Table::dim() const { return entry_->config.row_width(); }

int64_t Table::size() const { return connection_->run(size_task(id())); }
std::future<int64_t> Table::size_async() const { return connection_->submit(size_task(id())); }

Keys Table::keys() const { return connection_->run(keys_task(id())); }
std::future<Keys> Table::keys_async() const { return connection_->submit(keys_task(id())); }

Value Table::pull(Keys keys, ReadMode mode) const {
  return connection_->run(rows_task({entry_, std::move(keys)}, mode));
}
std::future<Value> Table::pull_async(Keys keys, ReadMode mode) const {
  return connection_->submit(rows_task({entry_, std::move(keys)}, mode));
}

PushResult Table::push(Keys keys, Array gradients) const {
  return connection_->run(push_task({entry_, std::move(keys)}, std::move(gradients)));
}
std::future<PushResult> Table::push_async(Keys keys, Array gradients) const {
  return connection_->submit(push_task({entry_, std::move(keys)}, std::move(gradients)));
}

Value Table::pull_pooled(Keys keys, Bags bags, ReadMode mode) const {
  return connection_->run(rows_task({entry_, std::move(keys), std::move(bags)}, mode));
}
std::future<Value> Table::pull_pooled_async(Keys keys, Bags bags, ReadMode mode) const {
  return connection_->submit(rows_task({entry_, std::move(keys), std::move(bags)}, mode));
}

PushResult Table::push_pooled(Keys keys, Bags bags, Array gradients) const {
  return connection_->run(
      push_task({entry_, std::move(keys), std::move(bags)}, std::move(gradients)));
}
std::future<PushResult> Table::push_pooled_async(Keys keys, Bags bags, Array gradients) const {
  return connection_->submit(
      push_task({entry_, std::move(keys), std::move(bags)}, std::move(gradients)));
}

Value Table::get_buffer(std::string buffer, Keys keys) const {
  return connection_->run(get_task({entry_, std::move(keys)}, std::move(buffer)));
}
std::future<Value> Table::get_buffer_async(std::string buffer, Keys keys) const {
  return connection_->submit(get_task({entry_, std::move(keys)}, std::move(buffer)));
}

void Table::set_buffer(std::string buffer, Keys keys, Array values) const {
  connection_->run(set_task({entry_, std::move(keys)}, std::move(buffer), std::move(values)));
}
std::future<void> Table::set_buffer_async(std::string buffer, Keys keys, Array values) const {
  return connection_->submit(
      set_task({entry_, std::move(keys)}, std::move(buffer), std::move(values)));
}

}  // namespace shoal::v1
