// Code from GCC 14 calls two helpers that the libstdc++ of GCC 12 lacks. With private copies, the
// library and the Python module load in a process that has that older one: a program built with the
// system's compiler, or a Python that has imported PyTorch.

#include <cxxabi.h>

#include <exception>
#include <string>

#if _GLIBCXX_RELEASE >= 14
template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);

extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
#endif
