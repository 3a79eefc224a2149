#include "bench/servers/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

namespace shoal::bench {
namespace {

std::string read_once(const Descriptor& source) {
  std::string text(8192, '\0');
  text.resize(checked(::read(source.get(), text.data(), text.size()), "read"));
  return text;
}

}  // namespace

void Pipe::send(const std::string& text) const {
  checked(::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL), "reach a process");
}

std::string Pipe::receive() const {
  std::string text = read_once(socket_);
  if (text.empty()) throw Error("a process of the benchmark has ended");
  return text;
}

Process::Process(const std::function<void(const Pipe&)>& program) {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), "open a pipe");
  pipe_ = Pipe(Descriptor(ends[0]));
  const Pipe childs_end{Descriptor(ends[1])};
  pid_ = checked(::fork(), "start a process");
  if (pid_ != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    program(childs_end);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    ::_exit(1);
  }
  ::_exit(0);
}

Process::~Process() {
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

int64_t Process::peak_resident_bytes() const {
  return proc_bytes(fmt::format("/proc/{}/status", pid_), "VmHWM");
}

int64_t proc_bytes(const std::string& file, const std::string& field) {
  const std::string text =
      read_once(Descriptor(checked(::open(file.c_str(), O_RDONLY), "read " + file)));
  return std::stoll(text.substr(text.find(field + ":") + field.size() + 1)) * 1024;
}

}  // namespace shoal::bench
