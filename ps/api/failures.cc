#include "ps/api/failures.h"

#include "ps/errors.h"

namespace shoal::api {

std::exception_ptr public_error() {
  try {
    throw;
  } catch (const ps::NotFoundError& error) {
    return std::make_exception_ptr(v1::NotFoundError(error.what()));
  } catch (const ps::ShapeError& error) {
    return std::make_exception_ptr(v1::ShapeError(error.what()));
  } catch (const ps::ConflictError& error) {
    return std::make_exception_ptr(v1::ConflictError(error.what()));
  } catch (const ps::TableFullError& error) {
    return std::make_exception_ptr(v1::TableFullError(error.what()));
  } catch (const ps::NonFiniteError& error) {
    return std::make_exception_ptr(v1::NonFiniteError(error.what()));
  } catch (const InputError& error) {
    return std::make_exception_ptr(v1::InvalidArgumentError(error.what()));
  } catch (const TimeoutError& error) {
    return std::make_exception_ptr(v1::TimeoutError(error.what()));
  } catch (const PeerError& error) {
    return std::make_exception_ptr(v1::ConnectionError(error.what()));
  } catch (const IoError& error) {
    return std::make_exception_ptr(v1::IoError(error.what()));
  } catch (const Error& error) {
    return std::make_exception_ptr(v1::Error(error.what()));
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace shoal::api
