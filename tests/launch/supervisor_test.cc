#include "launch/process/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <cmath>
#include <csignal>

#include "launch/process/cleanup.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace shoal::launch {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using testing::TemporaryFolder;
using Kind = Event::Kind;

// The script gets the role as $1 and the rank as $2.
Supervisor running(const std::string& script) { return {"/bin/sh", {"sh", "-c", script, "sh"}}; }

Event next(Supervisor& supervisor) {
  for (int tries = 0; tries < 300; ++tries) {
    if (std::optional<Event> event = supervisor.next_event(100ms)) return *event;
  }
  throw TimeoutError("no event came");
}

TEST(Supervisor, PassesTheTaskAndDeliversReportsBeforeTheExit) {
  const TemporaryFolder folder;
  folder.write("report", encode(Event{.kind = Kind::kSteps, .text = "\xFF", .steps{.loss = NAN}}));
  Supervisor supervisor = running(fmt::format(
      "cd '{}'; cat >$1-$2; cat report >&3; cat report >&3; exit 7", folder.path().string()));
  const std::string large(1 << 20, 'x');
  supervisor.start(0, {.role = Role::kServer, .rank = 4, .job{.text = large}});

  const Event started = next(supervisor);
  EXPECT_EQ(started.kind, Kind::kStarted);
  for (int i = 0; i < 2; ++i) {
    const Event report = next(supervisor);
    EXPECT_EQ(report.process, started.process);
    EXPECT_EQ(report.text, "\xFF");
    EXPECT_TRUE(std::isnan(report.steps.loss));
  }
  const Event exited = next(supervisor);
  EXPECT_EQ(exited.kind, Kind::kExited);
  EXPECT_EQ(exited.code, 7);
  EXPECT_EQ(decode<Task>(read_file(folder / "server-4")).job.text, large);
}

TEST(Supervisor, ReportsADeathBySignalAndItsOwnSignals) {
  Supervisor supervisor = running("exec sleep 100");
  supervisor.start(0, {});
  ::kill(next(supervisor).process.pid, SIGKILL);
  const Event exited = next(supervisor);
  EXPECT_EQ(exited.kind, Kind::kExited);
  EXPECT_EQ(exited.signal, SIGKILL);

  ::raise(SIGTERM);
  const Event signalled = next(supervisor);
  EXPECT_EQ(signalled.kind, Kind::kSignal);
  EXPECT_EQ(signalled.signal, SIGTERM);
}

TEST(Supervisor, EndsEvenAFrozenChild) {
  Supervisor supervisor = running("exec sleep 100");
  supervisor.start(0, {});
  const pid_t child = next(supervisor).process.pid;
  ::kill(child, SIGSTOP);
  supervisor.end();
  EXPECT_EQ(::kill(child, 0), -1);
}

TEST(Supervisor, LeavesNoChildOrFolderWhenItIsKilled) {
  const TemporaryFolder folder;
  const Path doomed = folder / "sockets";
  make_directories(doomed / "inner");
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // Orphans come here, so that they can be waited for.
  if (::fork() == 0) {
    const Cleanup cleanup({doomed});
    Supervisor supervisor = running("echo >&3; exec sleep 100");
    supervisor.start(0, {});
    try {
      while (true) next(supervisor);
    } catch (const Error&) {  // The child's empty line is no valid report, but shows that it runs.
      ::raise(SIGKILL);
    }
  }
  int killed = 0;
  for (int status = 0; ::wait(&status) > 0;) killed += WIFSIGNALED(status) ? 1 : 0;
  ::prctl(PR_SET_CHILD_SUBREAPER, 0);
  EXPECT_EQ(killed, 2);
  EXPECT_FALSE(std::filesystem::exists(doomed));
}

TEST(ChildEnvironment, DropsMpiAndSetsOpenMp) {
  const char* inherited[] = {"A=1", "OMPI_COMM_WORLD_RANK=1", "PMIX_RANK=1", "OMP_NUM_THREADS=9",
                             nullptr};
  EXPECT_THAT(child_environment({.threads = 2}, inherited),
              ElementsAre("A=1", "OMP_NUM_THREADS=2", "OMP_WAIT_POLICY=passive"));
  EXPECT_THAT(child_environment({.threads = 2, .spin = true}, inherited),
              ElementsAre("A=1", "OMP_NUM_THREADS=2", "GOMP_SPINCOUNT=2000"));
  const char* chosen[] = {"OMP_WAIT_POLICY=active", nullptr};
  EXPECT_THAT(child_environment({}, chosen),
              ElementsAre("OMP_WAIT_POLICY=active", "OMP_NUM_THREADS=1"));
}

TEST(SocketFolder, IsPrivateAndShort) {
  const TemporaryFolder folder;
  const Path deep = folder / std::string(100, 'd');
  make_directories(deep);
  const Path made = make_socket_folder(deep);
  const Cleanup cleanup({made});
  EXPECT_LE((made / "coordinator-0").native().size(), 107U);
  EXPECT_EQ(std::filesystem::status(made).permissions(), std::filesystem::perms::owner_all);
}

TEST(PartialFiles, AreRemovedForOneProcessOnly) {
  const TemporaryFolder folder;
  AtomicFile ours(folder / "model.onnx");
  const Path theirs = folder.write(fmt::format("model.onnx.1{}.tmp", ::getpid()), "");
  remove_partial_files(folder.path(), ::getpid());
  EXPECT_FALSE(std::filesystem::exists(ours.file().path()));
  EXPECT_TRUE(std::filesystem::exists(theirs));
}

}  // namespace
}  // namespace shoal::launch
