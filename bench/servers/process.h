#pragma once

#include <functional>
#include <string>

#include "common/descriptor.h"

namespace shoal::bench {

// One end of a connection between a parent and its child. Throws Error if the other end has gone.
class Pipe {
 public:
  Pipe() = default;
  explicit Pipe(Descriptor socket) : socket_(std::move(socket)) {}

  void send(const std::string& text) const;
  std::string receive() const;

 private:
  Descriptor socket_;
};

// A forked child, which is killed with this object or with its parent. Start it before any thread.
class Process {
 public:
  explicit Process(const std::function<void(const Pipe&)>& program);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  const Pipe& pipe() const { return pipe_; }
  int64_t peak_resident_bytes() const;

 private:
  Pipe pipe_;
  pid_t pid_;
};

// A field such as "MemAvailable" of a file under /proc that counts in kB.
int64_t proc_bytes(const std::string& file, const std::string& field);

}  // namespace shoal::bench
