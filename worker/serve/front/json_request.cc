#include <simdjson.h>

#include <cmath>
#include <utility>

#include "worker/serve/front/json_codec.h"

namespace shoal::serve {
namespace {

using Element = simdjson::dom::element;
using Array = simdjson::dom::array;
using Object = simdjson::dom::object;

std::string_view explain_syntax(std::string_view text, simdjson::error_code error) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return "send it as UTF-8, not UTF-16";
  if (text.find("NaN") != text.npos)
    return "write null for a missing number, since JSON has no NaN";
  if (text.find("Infinity") != text.npos) return "JSON has no Infinity";
  const size_t first = text.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (first != text.npos && text[first] != '{')
    return "it must start with {, with no comment or other text around it";
  return simdjson::error_message(error);
}

// Runs `read` on the object that the text is.
template <typename Read>
auto with_json(std::string_view text, const Read& read) {
  simdjson::dom::parser parser;
  Object root;
  if (const auto error = parser.parse(text.data(), text.size()).get(root)) {
    throw Refusal(Status::kInvalid, "the body is not a JSON object: {}",
                  explain_syntax(text, error));
  }
  return read(root);
}

// Nothing if it is absent or null. `kind` names the type in the error.
template <typename T>
std::optional<T> member(Object object, std::string_view key, std::string_view kind) {
  Element element;
  if (object.at_key(key).get(element) != simdjson::SUCCESS || element.is_null()) return {};
  T value;
  if (element.get(value) != simdjson::SUCCESS) {
    throw Refusal(Status::kInvalid, "\"{}\" must be {}", key, kind);
  }
  return value;
}

template <typename T>
T required(Object object, std::string_view key, std::string_view kind) {
  if (const std::optional<T> value = member<T>(object, key, kind)) return *value;
  throw Refusal(Status::kInvalid, "\"{}\" is missing", key);
}

template <typename T>
std::optional<T> parameter(Object object, std::string_view key, std::string_view kind) {
  const std::optional<Object> parameters = member<Object>(object, "parameters", "an object");
  if (!parameters) return {};
  for (const auto entry : *parameters) check_parameter_name(entry.key);
  return member<T>(*parameters, key, kind);
}

Object as_object(Element element, std::string_view list) {
  Object object;
  if (element.get(object) != simdjson::SUCCESS) {
    throw Refusal(Status::kInvalid, "\"{}\" must be a list of objects", list);
  }
  return object;
}

// An integer keeps every digit. Null is a missing number.
template <typename T>
std::optional<T> value_of(Element element) {
  if constexpr (std::is_same_v<T, bool>) {
    if (element.is_bool()) return element.get_bool().value_unsafe();
  } else if constexpr (std::is_floating_point_v<T>) {
    double real = NAN;
    if (element.get(real) == simdjson::SUCCESS || element.is_null()) {
      if (!std::isinf(static_cast<T>(real))) return static_cast<T>(real);
    }
  } else {
    std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t> whole = 0;
    if (element.get(whole) == simdjson::SUCCESS && std::in_range<T>(whole)) return whole;
    // Many encoders write 12 as 12.0. A larger one may have lost digits on the way.
    const double real = element.type() == simdjson::dom::element_type::DOUBLE
                            ? element.get_double().value_unsafe()
                            : NAN;
    if (std::abs(real) < 0x1p53 && real == std::floor(real) &&
        std::in_range<T>(static_cast<int64_t>(real))) {
      return static_cast<T>(real);
    }
  }
  return std::nullopt;
}

// Calls `take` with each element of "data", which is flat or nested as the shape is.
template <typename Take>
void for_each_element(Array data, const WireTensor& tensor, size_t depth, const Take& take) {
  int64_t count = 0;
  bool has_lists = false;
  for (const Element item : data) {
    if (count == 0) has_lists = item.is_array();
    if (has_lists && item.is_array() && depth + 1 < tensor.shape.size()) {
      for_each_element(item.get_array().value_unsafe(), tensor, depth + 1, take);
    } else if (has_lists || !take(item)) {
      throw Refusal(Status::kInvalid, "input '{}' is {} {}, and cannot hold {:.40}", tensor.name,
                    datatype_name(tensor.datatype), to_string(tensor.shape),
                    simdjson::minify(item));
    }
    ++count;
  }
  const int64_t wanted =
      has_lists ? tensor.shape[depth] : element_count(std::span(tensor.shape).subspan(depth));
  if (count != wanted) {
    throw Refusal(Status::kInvalid, "input '{}' has shape {}, but a list of {} items in its data",
                  tensor.name, to_string(tensor.shape), count);
  }
}

template <typename T>
void read_numbers(Array data, WireTensor& tensor) {
  for_each_element(data, tensor, 0, [&](Element item) {
    const std::optional<T> value = value_of<T>(item);
    if (value) tensor.bytes.append(reinterpret_cast<const char*>(&*value), sizeof(T));
    return value.has_value();
  });
}

void read_data(Array data, WireTensor& tensor) {
  if (!tensor.datatype) {
    return for_each_element(data, tensor, 0, [&](Element item) {
      // An integer id is its decimal text, as in an array.
      if (item.is_int64() || item.is_uint64()) {
        tensor.append_text(simdjson::minify(item));
        return true;
      }
      std::string_view text;
      if (item.get(text) != simdjson::SUCCESS && !item.is_null()) return false;
      tensor.append_text(text);
      return true;
    });
  }
  const DType dtype = *tensor.datatype;
  if (!is_half(dtype))
    return visit_dtype(dtype, [&]<typename T>(T) { read_numbers<T>(data, tensor); });
  read_numbers<float>(data, tensor);
  tensor.datatype = DType::kFloat32;
  const Tensor halves = tensor.numbers().cast(dtype);
  if (std::ranges::any_of(halves.to_vector<double>(), [](double it) { return std::isinf(it); })) {
    throw Refusal(Status::kInvalid, "input '{}' has a number that {} cannot hold", tensor.name,
                  datatype_name(dtype));
  }
  tensor = WireTensor::of(tensor.name, halves);
}

// It takes its bytes off the start of `binary`, if it is not in the JSON.
WireTensor read_input(Object input, std::string_view& binary) {
  WireTensor tensor{std::string(required<std::string_view>(input, "name", "a string")),
                    parse_datatype(required<std::string_view>(input, "datatype", "a string"))};
  for (const Element size : required<Array>(input, "shape", "a list")) {
    const std::optional<int64_t> whole = value_of<int64_t>(size);
    if (!whole) {
      throw Refusal(Status::kInvalid, "the shape of input '{}' must be integers", tensor.name);
    }
    tensor.shape.push_back(*whole);
  }
  tensor.count();
  const auto size = parameter<uint64_t>(input, "binary_data_size", "a count");
  const auto data = member<Array>(input, "data", "a list");
  if (size.has_value() == data.has_value()) {
    throw Refusal(Status::kInvalid, "input '{}' needs either \"data\" or \"binary_data_size\"",
                  tensor.name);
  }
  if (data) {
    read_data(*data, tensor);
    return tensor;
  }
  if (*size > binary.size()) {
    throw Refusal(Status::kInvalid,
                  "input '{}' has {} binary bytes, but only {} are left after the JSON's "
                  "Inference-Header-Content-Length",
                  tensor.name, *size, binary.size());
  }
  tensor.bytes = binary.substr(0, *size);
  binary.remove_prefix(*size);
  return tensor;
}

InferRequest read_request(Object root, std::string_view binary, ReplyForm& form) {
  InferRequest request;
  if (const auto id = member<std::string_view>(root, "id", "a string")) form.id = *id;
  form.is_binary = parameter<bool>(root, "binary_data_output", "true or false").value_or(false);
  request.patience = patience_of(parameter<uint64_t>(root, "timeout", "microseconds").value_or(0));
  if (const auto is_raw = parameter<bool>(root, "raw", "true or false")) {
    request.reading = *is_raw ? Reading::kRaw : Reading::kReady;
  }
  for (const Element input : required<Array>(root, "inputs", "a list")) {
    request.inputs.push_back(read_input(as_object(input, "inputs"), binary));
  }
  if (!binary.empty()) {
    throw Refusal(Status::kInvalid, "{} bytes follow the last binary input", binary.size());
  }
  if (const auto outputs = member<Array>(root, "outputs", "a list")) {
    for (const Element item : *outputs) {
      const Object output = as_object(item, "outputs");
      request.outputs.emplace_back(required<std::string_view>(output, "name", "a string"));
      if (const auto is_binary = parameter<bool>(output, "binary_data", "true or false")) {
        form.exceptions[request.outputs.back()] = *is_binary;
      }
    }
  }
  return request;
}

}  // namespace

InferRequest parse_request(std::string_view body, size_t json_size, ReplyForm& form) {
  if (json_size > body.size()) {
    throw Refusal(Status::kInvalid,
                  "Inference-Header-Content-Length is {}, but the body has {} bytes", json_size,
                  body.size());
  }
  return with_json(body.substr(0, json_size),
                   [&](Object root) { return read_request(root, body.substr(json_size), form); });
}

bool asks_only_for_ready(const std::string& body) {
  return !body.empty() && with_json(body, [](Object root) {
    return member<bool>(root, "ready", "true or false").value_or(false);
  });
}

bool has_parameters(const std::string& body) {
  return !body.empty() && with_json(body, [](Object root) {
    const auto parameters = member<Object>(root, "parameters", "an object");
    return parameters && parameters->size() > 0;
  });
}

}  // namespace shoal::serve
