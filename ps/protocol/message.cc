#include "ps/protocol/message.h"

#include <capnp/message.h>

#include <bit>

#include "proto/wire.capnp.h"
#include "ps/protocol/schema.h"

namespace shoal::ps {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are sent and stored as is");

// Raised when a change would make an older release misread a message.
constexpr uint32_t kProtocolVersion = 1;

using Out = proto::Header::Builder;

kj::ArrayPtr<const int> as_list(std::span<const int> numbers) {
  return {numbers.data(), numbers.size()};
}

void write_fault(const Fault& fault, proto::Fault::Builder out) {
  out.setWorker(fault.worker);
  out.setParameter(fault.parameter);
}

void write(const Done&, Out header) { header.setDone(); }
void write(const Ready& ready, Out header) { header.setReady(ready.server); }
void write(const Leave& leave, Out header) { header.setLeave(leave.worker); }
void write(const Shutdown&, Out header) { header.setShutdown(); }
void write(const Start&, Out header) { header.setStart(); }
void write(const Probe&, Out header) { header.setProbe(); }
void write(const Absent& absent, Out header) { header.setAbsent(as_list(absent.workers)); }

void write(const Failure& failure, Out header) {
  auto out = header.initFailure();
  out.setKind(static_cast<proto::Failure::Kind>(failure.kind));
  out.setText(failure.text);
}

void write(const Join& join, Out header) {
  auto out = header.initJoin();
  out.setIsServer(join.is_server);
  out.setRank(join.rank);
  out.setAddress(join.address);
}

void write(const Welcome& welcome, Out header) {
  auto out = header.initWelcome();
  out.setWorkers(welcome.workers);
  auto servers = out.initServers(welcome.servers.size());
  for (unsigned i = 0; i < servers.size(); ++i) servers.set(i, welcome.servers[i]);
  out.setOwners(as_list(welcome.owners));
  out.setEpoch(welcome.epoch);
}

void write(const Gather& gather, Out header) {
  auto out = header.initGather();
  out.setWorker(gather.worker);
  out.setRound(gather.round);
}

void write(const Create& create, Out header) {
  auto out = header.initCreate();
  write_parameters(create.parameters, out.initParameters(create.parameters.size()));
  out.setCheckpoint(create.checkpoint);
}

void write(const Fill& fill, Out header) {
  auto out = header.initFill();
  out.setParameter(fill.parameter);
  out.setBegin(fill.rows.begin);
  out.setEnd(fill.rows.end);
}

void write(const Save& save, Out header) {
  auto out = header.initSave();
  out.setVersion(save.version);
  out.setPath(save.path);
}

void write(const Saved& saved, Out header) {
  auto out = header.initSaved();
  out.setOptimizerSteps(saved.optimizer_steps);
  write_sections(saved.sections, out.initSections(saved.sections.size()));
}

void write(const Pull& pull, Out header) {
  auto out = header.initPull();
  out.setWorker(pull.worker);
  out.setVersion(pull.version);
  out.setReadOnly(pull.mode == ReadMode::kReadOnly);
  out.setFingerprint(pull.fingerprint);
  out.setParameters(as_list(pull.parameters));
}

void write(const Values& values, Out header) {
  const StepOutcome& outcome = values.outcome;
  auto out = header.initValues();
  out.setRows(outcome.rows);
  out.setLossSum(outcome.loss_sum);
  out.setStop(outcome.stop);
  if (!outcome.non_finite) return;
  out.setAborted(true);
  out.setTensor(outcome.non_finite->tensor);
  out.setWorker(outcome.non_finite->worker);
}

void write(const Push& push, Out header) {
  auto out = header.initPush();
  out.setWorker(push.worker);
  out.setStep(push.step);
  out.setRows(push.report.rows);
  out.setLossSum(push.report.loss_sum);
  out.setStop(push.report.stop);
  out.setParameters(as_list(push.parameters));
  out.setEpoch(push.epoch);
}

void write(const Vote& vote, Out header) {
  auto out = header.initVote();
  out.setServer(vote.server);
  out.setStep(vote.step);
  if (vote.fault) write_fault(*vote.fault, out.initFault());
}

void write(const Decision& decision, Out header) {
  auto out = header.initDecision();
  out.setStep(decision.step);
  if (decision.fault) write_fault(*decision.fault, out.initFault());
}

std::vector<int> read_numbers(capnp::List<int32_t>::Reader in) {
  std::vector<int> numbers(in.size());
  for (unsigned i = 0; i < in.size(); ++i) numbers[i] = in[i];
  return numbers;
}

template <typename Reader>
std::optional<Fault> read_fault(Reader in) {
  if (!in.hasFault()) return std::nullopt;
  return Fault{in.getFault().getWorker(), in.getFault().getParameter()};
}

Failure read(proto::Failure::Reader in) {
  return {read_enum(in.getKind(), Failure::Kind::kOther), to_string(in.getText())};
}
Join read(proto::Join::Reader in) {
  return {in.getIsServer(), in.getRank(), to_string(in.getAddress())};
}
Gather read(proto::Gather::Reader in) { return {in.getWorker(), in.getRound()}; }
Create read(proto::Create::Reader in) {
  return {read_parameters(in.getParameters()), to_string(in.getCheckpoint())};
}
Fill read(proto::Fill::Reader in) { return {in.getParameter(), {in.getBegin(), in.getEnd()}}; }
Save read(proto::Save::Reader in) { return {in.getVersion(), to_string(in.getPath())}; }
Saved read(proto::Saved::Reader in) {
  return {in.getOptimizerSteps(), read_sections(in.getSections())};
}
Vote read(proto::Vote::Reader in) { return {in.getServer(), in.getStep(), read_fault(in)}; }
Decision read(proto::Decision::Reader in) { return {in.getStep(), read_fault(in)}; }

Welcome read(proto::Welcome::Reader in) {
  Welcome welcome{.workers = in.getWorkers(), .epoch = in.getEpoch()};
  for (const auto address : in.getServers()) welcome.servers.push_back(to_string(address));
  const std::vector<int> owners = read_numbers(in.getOwners());
  const auto is_server = [&](int rank) { return rank >= 0 && rank < std::ssize(welcome.servers); };
  if (welcome.workers < 1 || owners.size() != kShardCount ||
      !std::ranges::all_of(owners, is_server)) {
    throw Error("its shard map is invalid");
  }
  std::ranges::copy(owners, welcome.owners.begin());
  return welcome;
}

Pull read(proto::Pull::Reader in) {
  return {.worker = in.getWorker(),
          .version = in.getVersion(),
          .mode = in.getReadOnly() ? ReadMode::kReadOnly : ReadMode::kTraining,
          .fingerprint = in.getFingerprint(),
          .parameters = read_numbers(in.getParameters())};
}

Values read(proto::Outcome::Reader in) {
  StepOutcome outcome{.rows = in.getRows(), .loss_sum = in.getLossSum(), .stop = in.getStop()};
  if (in.getAborted()) outcome.non_finite = {to_string(in.getTensor()), in.getWorker()};
  return {outcome};
}

Push read(proto::Push::Reader in) {
  return {.worker = in.getWorker(),
          .step = in.getStep(),
          .report = {in.getRows(), in.getLossSum(), in.getStop()},
          .parameters = read_numbers(in.getParameters()),
          .epoch = in.getEpoch()};
}

Body read_body(proto::Header::Reader header) {
  using Header = proto::Header;
  switch (header.which()) {  // clang-format off
    case Header::DONE: return Done{};
    case Header::FAILURE: return read(header.getFailure());
    case Header::JOIN: return read(header.getJoin());
    case Header::WELCOME: return read(header.getWelcome());
    case Header::READY: return Ready{header.getReady()};
    case Header::GATHER: return read(header.getGather());
    case Header::LEAVE: return Leave{header.getLeave()};
    case Header::SHUTDOWN: return Shutdown{};
    case Header::CREATE: return read(header.getCreate());
    case Header::FILL: return read(header.getFill());
    case Header::START: return Start{};
    case Header::SAVE: return read(header.getSave());
    case Header::SAVED: return read(header.getSaved());
    case Header::PULL: return read(header.getPull());
    case Header::VALUES: return read(header.getValues());
    case Header::PUSH: return read(header.getPush());
    case Header::VOTE: return read(header.getVote());
    case Header::DECISION: return read(header.getDecision());
    case Header::PROBE: return Probe{};
    case Header::ABSENT: return Absent{read_numbers(header.getAbsent())};
  }  // clang-format on
  throw Error("its kind is unknown to this release");
}

}  // namespace

net::Envelope encode(Message message) {
  capnp::MallocMessageBuilder builder(128);
  Out header = builder.initRoot<proto::Header>();
  header.setProtocol(kProtocolVersion);
  header.setId(message.id);
  std::visit([&](const auto& body) { write(body, header); }, message.body);
  const auto words = std::make_shared<kj::Array<capnp::word>>(capnp::messageToFlatArray(builder));
  message.data.emplace(message.data.begin(),
                       std::as_bytes(std::span(words->begin(), words->size())), words);
  return {std::move(message.peer), std::move(message.data)};
}

Message decode(net::Envelope envelope) {
  Message message{.peer = std::move(envelope.peer), .data = std::move(envelope.frames)};
  try {
    if (message.data.empty()) throw Error("it has no header");
    capnp::FlatArrayMessageReader reader = open_message(message.data.front().bytes());
    const auto header = reader.getRoot<proto::Header>();
    // A failure stays readable, so that a peer of another release can say why it refuses.
    if (header.getProtocol() != kProtocolVersion && !header.isFailure()) {
      throw Error("it is of protocol version {}, not {}", header.getProtocol(), kProtocolVersion);
    }
    message.id = header.getId();
    message.body = read_body(header);
  } catch (const kj::Exception&) {
    throw PeerError("malformed message: its header is damaged");
  } catch (const Error& error) {
    throw PeerError("malformed message: {}", error.what());
  }
  message.data.erase(message.data.begin());
  return message;
}

Failure to_failure(const std::exception& error) {
  using Kind = Failure::Kind;
  if (dynamic_cast<const PeerError*>(&error) != nullptr) return {Kind::kRefused, error.what()};
  if (dynamic_cast<const InputError*>(&error) != nullptr) return {Kind::kInput, error.what()};
  if (dynamic_cast<const IoError*>(&error) != nullptr) return {Kind::kIo, error.what()};
  return {Kind::kOther, error.what()};
}

void throw_failure(const Failure& failure, std::string_view sender) {
  switch (failure.kind) {
    case Failure::Kind::kRefused:
      throw PeerError("{} refused: {}", sender, failure.text);
    case Failure::Kind::kInput:
      throw InputError(failure.text);
    case Failure::Kind::kIo:
      throw IoError(failure.text);
    case Failure::Kind::kOther:
      break;
  }
  throw Error("{}: {}", sender, failure.text);
}

}  // namespace shoal::ps
