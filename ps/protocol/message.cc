#include "ps/protocol/message.h"

#include "ps/errors.h"

namespace shoal::ps {
namespace {

template <typename Kind>
bool is_a(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

Failure::Kind kind_of(const std::exception& error) {
  using enum Failure::Kind;
  if (is_a<PeerError>(error)) return kRefused;
  if (is_a<NotFoundError>(error)) return kNotFound;
  if (is_a<ShapeError>(error)) return kShape;
  if (is_a<ConflictError>(error)) return kConflict;
  if (is_a<InputError>(error)) return kInput;
  if (is_a<IoError>(error)) return kIo;
  if (is_a<TableFullError>(error)) return kTableFull;
  if (is_a<NonFiniteError>(error)) return kNonFinite;
  return is_a<TimeoutError>(error) ? kTimeout : kOther;
}

}  // namespace

Failure to_failure(const std::exception& error) { return {kind_of(error), error.what()}; }

void throw_failure(const Failure& failure, std::string_view sender) {
  using enum Failure::Kind;
  switch (failure.kind) {  // clang-format off
    case kRefused: throw PeerError("{} refused: {}", sender, failure.text);
    case kInput: throw InputError(failure.text);
    case kIo: throw IoError(failure.text);
    case kNotFound: throw NotFoundError(failure.text);
    case kShape: throw ShapeError(failure.text);
    case kConflict: throw ConflictError(failure.text);
    case kTableFull: throw TableFullError(failure.text);
    case kNonFinite: throw NonFiniteError(failure.text);
    case kTimeout: throw TimeoutError(failure.text);
    case kOther: break;
  }  // clang-format on
  throw Error("{}: {}", sender, failure.text);
}

}  // namespace shoal::ps
