// shoal._native: the C++ client with NumPy arrays. The package above it checks and shapes
// arguments.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "python/native/options.h"
#include "shoal/shoal.h"

namespace shoal::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using Integers = nb::ndarray<const int64_t, nb::c_contig, nb::device::cpu>;
// Offsets, whether to take the mean, and weights.
using BagArrays = std::tuple<Integers, bool, std::optional<Floats>>;
// Parameter, gradient, keys, bags and learning rate.
using UpdateArrays = std::tuple<Parameter, Floats, std::optional<Integers>,
                                std::optional<BagArrays>, std::optional<double>>;

// Releases the GIL. While the interpreter exits, Python ends a daemon thread that wants it back by
// unwinding the stack, which would abort the process here. That thread sleeps instead.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      while (true) ::pause();
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

template <typename Call>
auto unlocked(const Call& call) {
  const Unlocked guard;
  return call();
}

// Lets Ctrl-C end a wait. Only the main thread runs signal handlers.
void run_signal_handlers() {
  if (::gettid() != ::getpid()) return;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

template <typename Ours>
void add_error(const nb::module_& errors, const char* name) {
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Ours& error) {
          PyErr_SetObject(static_cast<PyObject*>(type),
                          nb::steal(PyUnicode_DecodeFSDefault(error.what())).ptr());
        }
      },
      nb::object(errors.attr(name)).release().ptr());
}

// Later ones are tried first.
void add_errors() {
  const nb::module_ errors = nb::module_::import_("shoal.errors");
  add_error<Error>(errors, "Error");
  add_error<NotFoundError>(errors, "NotFoundError");
  add_error<InvalidArgumentError>(errors, "InvalidArgumentError");
  add_error<ShapeError>(errors, "ShapeError");
  add_error<ConflictError>(errors, "ConflictError");
  add_error<NonFiniteError>(errors, "NonFiniteError");
  add_error<TableFullError>(errors, "TableFullError");
  add_error<TimeoutError>(errors, "TimeoutError");
  add_error<ConnectionError>(errors, "ConnectionError");
  add_error<IoError>(errors, "IoError");
}

Array view_of(const Floats& array) {
  return Array::view({array.shape_ptr(), array.shape_ptr() + array.ndim()},
                     {array.data(), array.size()});
}

template <typename Numbers>
auto copy_of(const Numbers& array) {
  return std::vector(array.data(), array.data() + array.size());
}

Bags bags_of(const BagArrays& arrays) {
  const auto& [offsets, mean, weights] = arrays;
  return {copy_of(offsets), mean ? Pooling::kMean : Pooling::kSum,
          weights ? copy_of(*weights) : std::vector<float>()};
}

// A NumPy array over the elements of `owner`, read-only if `Element` is const.
template <typename Element, typename Owner>
nb::object share(Owner owner, const Dims& dims) {
  auto* held = new Owner(std::move(owner));
  const nb::capsule keeper(held, [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
  const std::vector<size_t> shape(dims.begin(), dims.end());
  return nb::ndarray<nb::numpy, Element>(const_cast<Element*>(held->data()), shape.size(),
                                         shape.data(), keeper)
      .cast();
}

// The client keeps only the values of dense pulls. Any other is the caller's alone, to write to.
nb::object writable(const Value& value) { return share<float>(value, value.dims()); }

void add_client(nb::module_& module) {
  nb::class_<Client>(module, "Client", nb::is_weak_referenceable())
      .def(nb::new_([](const std::string& address, const nb::dict& named) {
        ClientOptions options = client_options(named);
        options.on_wait = run_signal_handlers;
        return unlocked([&] { return Client(address, options); });
      }))
      .def("servers", &Client::servers)
      .def("create",
           [](const Client& client, const std::string& name, const Floats& value,
              const nb::dict& named) {
             const ParameterOptions options = parameter_options(named);
             return unlocked([&] { return client.create(name, view_of(value), options); });
           })
      .def(
          "create_dynamic_table",
          [](const Client& client, const std::string& name, int64_t dim, const nb::dict& named) {
            const TableOptions options = table_options(named);
            return unlocked([&]() -> Parameter { return client.create_table(name, dim, options); });
          })
      .def("create_static_table",
           [](const Client& client, const std::string& name, const Floats& value,
              const nb::dict& named) {
             const TableOptions options = table_options(named);
             return unlocked(
                 [&]() -> Parameter { return client.create_table(name, view_of(value), options); });
           })
      .def("parameter", &Client::parameter, nb::call_guard<Unlocked>())
      .def("parameters", &Client::parameters, nb::call_guard<Unlocked>())
      .def(
          "pull",
          [](const Client& client, const std::vector<Parameter>& parameters) {
            nb::list pulled;
            for (const Value& value : unlocked([&] { return client.pull(parameters); })) {
              pulled.append(nb::make_tuple(share<const float>(value, value.dims()), value.version));
            }
            return pulled;
          })
      .def(
          "push",
          [](const Client& client, const std::vector<UpdateArrays>& arrays,
             std::optional<double> clip_norm, int64_t rows) {
            std::vector<Update> updates;
            updates.reserve(arrays.size());
            for (const auto& [parameter, gradient, keys, bags, lr] : arrays) {
              updates.push_back({parameter, view_of(gradient), keys ? copy_of(*keys) : Keys(),
                                 bags ? std::optional(bags_of(*bags)) : std::nullopt, lr});
            }
            PushResult result =
                unlocked([&] { return client.push(std::move(updates), {clip_norm, rows}); });
            return std::pair(std::move(result.versions), result.dropped);
          },
          "updates"_a, "clip_norm"_a.none(), "rows"_a)
      .def("save",
           [](const Client& client, const nb::bytes& folder) {
             const std::string path(folder.c_str(), folder.size());
             return nb::bytes(unlocked([&] { return client.save(path); }).c_str());
           })
      .def("load",
           [](const Client& client, const nb::bytes& folder) {
             const std::string path(folder.c_str(), folder.size());
             unlocked([&] { client.load(path); });
           })
      .def("status",
           [](const Client& client) { return to_dict(unlocked([&] { return client.status(); })); })
      .def("traffic",
           [](const Client& client) {
             const Traffic traffic = unlocked([&] { return client.traffic(); });
             return std::pair(traffic.tensor_bytes_sent, traffic.tensor_bytes_received);
           })
      .def("is_closed", &Client::is_closed)
      .def("close", &Client::close, nb::call_guard<Unlocked>());
}

void add_buffers(nb::class_<Parameter>& type) {
  type.def("buffer_names", &Parameter::buffer_names)
      .def(
          "get_buffer",
          [](const Parameter& parameter, const std::string& buffer,
             const std::optional<Integers>& keys) {
            return writable(unlocked([&] {
              return keys ? Table(parameter).get_buffer(buffer, copy_of(*keys))
                          : parameter.get_buffer(buffer);
            }));
          },
          "buffer"_a, "keys"_a.none())
      .def(
          "set_buffer",
          [](const Parameter& parameter, const std::string& buffer, const Floats& values,
             const std::optional<Integers>& keys) {
            const Unlocked guard;
            if (!keys) return parameter.set_buffer(buffer, view_of(values));
            Table(parameter).set_buffer(buffer, copy_of(*keys), view_of(values));
          },
          "buffer"_a, "values"_a, "keys"_a.none())
      .def("set_value_updated", &Parameter::set_value_updated, nb::call_guard<Unlocked>())
      .def("discard_staged", &Parameter::discard_staged, nb::call_guard<Unlocked>());
}

void add_rows(nb::class_<Parameter>& type) {
  type.def("size",
           [](const Parameter& table) { return unlocked([&] { return Table(table).size(); }); })
      .def("keys",
           [](const Parameter& table) {
             Keys keys = unlocked([&] { return Table(table).keys(); });
             const Dims dims = {std::ssize(keys)};
             return share<int64_t>(std::move(keys), dims);
           })
      .def(
          "pull_rows",
          [](const Parameter& table, const Integers& keys, const std::optional<BagArrays>& bags,
             bool read_only) {
            const ReadMode mode = read_only ? ReadMode::kReadOnly : ReadMode::kTraining;
            const Value rows = unlocked([&] {
              return bags ? Table(table).pull_pooled(copy_of(keys), bags_of(*bags), mode)
                          : Table(table).pull(copy_of(keys), mode);
            });
            return nb::make_tuple(writable(rows), rows.version);
          },
          "keys"_a, "bags"_a.none(), "read_only"_a);
}

void add_parameter(nb::module_& module) {
  nb::class_<Parameter> type(module, "Parameter");
  type.def("id", &Parameter::id)
      .def("config", [](const Parameter& parameter) { return to_dict(parameter.config()); })
      .def("version", &Parameter::version, nb::call_guard<Unlocked>())
      .def(
          "wait_for_update",
          [](const Parameter& parameter, int64_t seen_version, std::optional<double> timeout) {
            const Unlocked guard;
            return parameter.wait_for_update(seen_version, std::optional<Seconds>(timeout));
          },
          "seen_version"_a, "timeout"_a.none())
      .def("subscribe",
           [](const Parameter& parameter, const std::function<void(int64_t)>& callback) {
             // Copying the callback takes the GIL, so it is shared instead.
             const auto shared = std::make_shared<std::function<void(int64_t)>>(callback);
             return unlocked([&] {
               return parameter.subscribe([shared](int64_t version) { (*shared)(version); });
             });
           });
  add_buffers(type);
  add_rows(type);

  // Destruction would wait for the callback with the GIL held, so the package cancels first.
  nb::class_<Subscription>(module, "Subscription")
      .def("cancel", &Subscription::cancel, nb::call_guard<Unlocked>())
      .def("active", &Subscription::active)
      .def("raise_error", [](const Subscription& subscription) {
        if (const std::exception_ptr error = subscription.error()) std::rethrow_exception(error);
      });
}

}  // namespace
}  // namespace shoal::python

NB_MODULE(_native, module) {
  // A daemon thread may hold handles until the process ends.
  nanobind::set_leak_warnings(false);
  module.attr("version") = SHOAL_VERSION;
  shoal::python::add_errors();
  shoal::python::add_parameter(module);
  shoal::python::add_client(module);
}
