#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "ps/membership/notices.h"

namespace shoal::ps {

// What the coordinator knows of one worker or server.
struct Member {
  struct Line {
    std::string peer;
    Pulse pulse;  // The latest.
    bool is_closed = false;
    int calls = 0;  // To a slot's own address, which have not come through.
  };

  Identity who;
  std::string name = who.name();
  bool is_dismissed = false;
  bool is_silent = false;
  // Sweeps rather than seconds, so that time in which the coordinator did not listen is not held
  // against it.
  int64_t quiet_sweeps = 0;
  std::map<int, Line> lines{};  // By slot.

  bool is_worker() const { return who.role == Identity::Role::kWorker; }
  // It may yet come back.
  bool is_lost() const;
  // A server that joins is tried out first, or a wrong address would stall the job.
  bool is_on_trial(const Line& line) const {
    return !is_worker() && !who.is_supervised() && !line.pulse.is_reached;
  }
  // Heard on every line, and neither on trial, lost nor dismissed.
  bool is_present() const;
  bool is_draining() const;
  // Whether it is present, and does nothing for an epoch before this one.
  bool has_reached(uint64_t epoch) const;
  Gauges gauges() const;
};

// A job's members, in order of seniority.
class Members {
 public:
  enum class News { kOld, kPulse, kReplaced };

  explicit Members(const std::vector<DirectorState::Entry>& entries);

  // Throws PeerError for a pulse that no member could send.
  News hear(const std::string& peer, Pulse pulse);
  void hang_up(const std::string& peer);
  // Returns those that have just become silent, after `patience` sweeps.
  std::vector<Identity> sweep(int64_t patience);
  // Forgets the lost ones that nobody restarts. One that comes back joins anew.
  void forget_lost();

  std::vector<Member>& all() { return members_; }
  const std::vector<Member>& all() const { return members_; }
  const Member* find(const std::string& name) const;
  Member* find(const std::string& name) {
    return const_cast<Member*>(std::as_const(*this).find(name));
  }
  // The names of the present ones that do not drain, or of all present if all do or none may.
  std::vector<std::string> staying(Identity::Role role, bool may_drain = true) const;
  std::vector<DirectorState::Entry> entries() const;

 private:
  std::vector<Member> members_;
};

}  // namespace shoal::ps
