#include "launch/job/job_file.h"

#include <cmath>
#include <random>

#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;

// Seven lines, ending inside [train].
const std::string kSmallJob = R"([model]
path = "m.onnx"
[data]
train = "train.csv"
label = "y"
[train]
loss = "mse"
)";

const std::string kFullJob = R"([model]
path = "../models/m.onnx"
output = "logit"
[data]
train = ["a.csv", "/absolute/part-*.csv"]
holdout = 0.25
label = "y"
positive = 1
shuffle = false
names = ["y", "I{1..2}"]
[data.inputs]
dense = { columns = ["I{1..2}"], transform = "standardize", missing = 0, clip = [0, inf] }
seen = { columns = "s", transform = "hash", namespace = "item", split = "|", length = 50 }
[train]
loss = "binary_cross_entropy"
optimizer = { name = "adam", lr = 1, betas = [0.5, 0.75], amsgrad = true }
batch_size = 4096
steps = 70
seed = 9
eval_every = 10
on_non_finite = "skip"
staleness = 0
sync = "ps"
[parameters."z.*"]
kind = "table"
init = { name = "normal", std = 0.01 }
padding_idx = 0
[parameters."a.*"]
kind = "frozen"
[cluster]
workers = 3
servers = 2
threads = 4
timeout = 30
replicas = 1
device = "cpu"
[output]
dir = "out/"
checkpoint_every = 1000
log_every = 5
)";

Job parse(const std::string& text, const std::vector<std::string>& assignments = {}) {
  launch::JobSource source{.path = "jobs/job.toml", .text = text, .current_folder = "/absent"};
  for (const std::string& one : assignments) source.settings.push_back({"--set " + one, one});
  return launch::parse_job(source);
}

auto parsing(const std::string& text, const std::vector<std::string>& assignments = {}) {
  return [=] { parse(text, assignments); };
}

TEST(JobFile, ReadsTheModelAndData) {
  const Job job = parse(kFullJob);
  EXPECT_EQ(job.model.path, "/absent/models/m.onnx");
  EXPECT_EQ(job.train.losses[0].output, "logit");
  EXPECT_THAT(job.data.train, ElementsAre("/absent/jobs/a.csv", "/absolute/part-*.csv"));
  EXPECT_EQ(job.data.holdout, 0.25);
  EXPECT_EQ(job.train.losses[0].positive, "1");
  EXPECT_FALSE(job.data.shuffle);
  EXPECT_THAT(job.data.names, ElementsAre("y", "I{1..2}"));
  const FeatureSpec& dense = job.data.inputs.at("dense");
  EXPECT_EQ(dense.transform, Transform::kStandardize);
  EXPECT_EQ(dense.missing, 0.0);
  EXPECT_EQ(dense.clip, std::pair(0.0, HUGE_VAL));
  const FeatureSpec& seen = job.data.inputs.at("seen");
  EXPECT_THAT(seen.columns, ElementsAre("s"));
  EXPECT_EQ(seen.name_space, "item");
  EXPECT_EQ(seen.split, "|");
  EXPECT_EQ(seen.length, 50);
}

TEST(JobFile, ReadsTrainingClusterAndOutput) {
  const Job job = parse(kFullJob);
  EXPECT_EQ(job.train.losses[0].loss, Loss::kBinaryCrossEntropy);
  EXPECT_EQ(job.train.optimizer.kind, OptimizerKind::kAdam);
  EXPECT_EQ(job.train.optimizer.lr, 1.0);
  EXPECT_EQ(job.train.optimizer.beta2, 0.75);
  EXPECT_TRUE(job.train.optimizer.amsgrad);
  EXPECT_EQ(job.train.batch_size, 4096);
  EXPECT_EQ(job.train.steps, 70);
  EXPECT_EQ(job.train.seed, 9U);
  EXPECT_EQ(job.train.eval_every, 10);
  EXPECT_TRUE(job.train.skip_non_finite);
  EXPECT_EQ(job.cluster.workers, 3);
  EXPECT_EQ(job.cluster.servers, 2);
  EXPECT_EQ(job.cluster.threads, 4);
  EXPECT_EQ(job.cluster.timeout.count(), 30);
  EXPECT_EQ(job.output.dir.string(), "/absent/jobs/out");
  EXPECT_EQ(job.output.checkpoint_every, 1000);
  EXPECT_EQ(job.output.log_every, 5);
}

TEST(JobFile, KeepsParameterTablesInTheOrderWritten) {
  const Job job = parse(kFullJob, {R"(parameters."b=c.*".kind=dense)"});
  ASSERT_EQ(job.parameters.size(), 3U);
  EXPECT_EQ(job.parameters[0].pattern, "z.*");
  EXPECT_EQ(job.parameters[0].kind, ParameterRole::kTable);
  EXPECT_EQ(job.parameters[0].init, ps::RowInit::normal(0, 0.01));
  EXPECT_EQ(job.parameters[0].padding_idx, 0);
  EXPECT_EQ(job.parameters[1].kind, ParameterRole::kFrozen);
  EXPECT_EQ(job.parameters[2].pattern, "b=c.*");
  EXPECT_EQ(job.parameters[2].kind, ParameterRole::kDense);
}

TEST(JobFile, NamesEveryLoss) {
  for (const auto& [name, loss] : {std::pair{"binary_cross_entropy", Loss::kBinaryCrossEntropy},
                                   {"mse", Loss::kMse},
                                   {"mae", Loss::kMae},
                                   {"huber", Loss::kHuber},
                                   {"cross_entropy", Loss::kCrossEntropy}}) {
    EXPECT_EQ(parse(kSmallJob, {fmt::format("train.loss={}", name)}).train.losses[0].loss, loss);
  }
}

TEST(JobFile, HasDefaultsAndAcceptsABomAndCrlf) {
  std::string text = "\xEF\xBB\xBF";
  for (const char letter : kSmallJob) text += letter == '\n' ? "\r\n" : std::string(1, letter);
  const Job job = parse(text);
  EXPECT_EQ(job.output.dir, "/absent/jobs/runs/job");
  EXPECT_EQ(job.train.optimizer, make_optimizer("sgd"));
  EXPECT_EQ(job.train.epochs, 1);
  EXPECT_THAT(parsing(text + "seed = -1\r\n"), FailsWith("job.toml:8:"));
}

TEST(JobFile, SettingsTakeTomlOrBareText) {
  const Job job = parse(kFullJob, {"train.optimizer.lr=0.5", "data.label=7", "data.train=x y.csv",
                                   "data.names=['a', 'b']", "train.seed=1", "train.seed=2",
                                   "output.dir=2030-01-01", "data.positive=>50K"});
  EXPECT_EQ(job.train.optimizer.lr, 0.5);
  EXPECT_EQ(job.train.optimizer.beta1, 0.5);
  EXPECT_EQ(job.train.losses[0].label, "7");
  EXPECT_EQ(job.train.losses[0].positive, ">50K");
  EXPECT_THAT(job.data.train, ElementsAre("/absent/x y.csv"));
  EXPECT_THAT(job.data.names, ElementsAre("a", "b"));
  EXPECT_EQ(job.train.seed, 2U);
  EXPECT_EQ(job.output.dir, "/absent/2030-01-01");
  EXPECT_EQ(parse(kFullJob, {"train.optimizer={name='sgd'}"}).train.optimizer,
            make_optimizer("sgd"));
}

TEST(JobFile, ALiteralSettingIsNeverToml) {
  const Job job = launch::parse_job({.path = "job.toml",
                                     .text = kSmallJob,
                                     .current_folder = "/absent",
                                     .settings = {{"--output", "output.dir=[1]", true}}});
  EXPECT_EQ(job.output.dir, "/absent/[1]");
}

TEST(JobFile, RefusesWrongSettings) {
  const auto with = [](const std::string& one) { return parsing(kSmallJob, {one}); };
  EXPECT_THAT(with("train.seed"), FailsWith("--set train.seed", "KEY=VALUE"));
  EXPECT_THAT(with("=1"), FailsWith("KEY=VALUE"));
  EXPECT_THAT(with("train.sed=1"), FailsWith("--set train.sed=1", "did you mean 'seed'"));
  EXPECT_THAT(with("train.seed=soon"), FailsWith("must be an integer", "soon"));
  EXPECT_THAT(with("train.loss.x=1"), FailsWith("train.loss is not a table"));
  EXPECT_THAT(with("data.train=[a.csv]"), FailsWith("needs quotes"));
  EXPECT_THAT(with("model.path="), FailsWith("must not be empty"));
}

TEST(JobFile, EpochsAndStepsConflictUnlessOneIsSet) {
  EXPECT_THAT(parsing(kSmallJob + "epochs = 2\nsteps = 3\n"), FailsWith(":9:", "train.epochs"));
  EXPECT_THAT(parsing(kSmallJob, {"train.epochs=2", "train.steps=3"}), FailsWith("together"));
  EXPECT_EQ(parse(kSmallJob + "epochs = 2\n", {"train.steps=3"}).train.steps, 3);
  const Job job = parse(kSmallJob + "steps = 3\n", {"train.epochs=2"});
  EXPECT_EQ(job.train.epochs, 2);
  EXPECT_FALSE(job.train.steps);
}

TEST(JobFile, NamesThePlaceKeyAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"batchsize = 1", ":8: train.batchsize: unknown key; did you mean 'batch_size'?"},
      {"[clutser]", ":8: clutser: unknown key; did you mean 'cluster'?"},
      {"[output]\nxyzzy = 1", ":9: output.xyzzy: unknown key; choose from dir,"},
      {"batch_size = '8'", ":8: train.batch_size: must be an integer, got the text \"8\""},
      {"batch_size = 2.0", ":8: train.batch_size: must be an integer, got 2."},
      {"batch_size = 0", ":8: train.batch_size: must be at least 1, got 0"},
      {"[cluster]\nworkers = 4294967297", ":9: cluster.workers: must be at most 512"},
      {"optimizer = 'adam'", ":8: train.optimizer: must be like {"},
      {"optimizer = { name = 'adan' }", "did you mean 'adam'?"},
      {"optimizer = { name = 'sgd', lr = nan }", ":8: train.optimizer.lr: must be a number"},
      {"[train.optimizer]\nname = 'sgd'\nlr = -1", ":10: train.optimizer.lr: "},
      {"[data.inputs]\nx = { transform = 'hush' }", ":9: data.inputs.x.transform: "},
      {"[data.inputs]\nx = { clip = [1] }", ":9: data.inputs.x.clip: must be two numbers"},
      {"[data.inputs]\nx = { clip = [2, 1] }", ":9: data.inputs.x: "},
      {"[parameters.fc.weight]\nkind = 'frozen'", "needs quotes: [parameters.\"fc.weight\"]"},
      {"[parameters.e]\ninit = { name = 'normal', low = 0 }", "parameters.e.init.low: unknown"},
      {"loss = 'mae'", ":8: not valid TOML"},
      {"sync = \u201cps\u201d", "curly quotes"},
      {"seed\u00a0= 1", "no-break space"},
      {"sync = ps", "text needs quotes"},
      {"clip_norm = 0,5", "decimal point"},
      {"[output]\ndir = \"C:\\Users\\runs\"", "single quotes"},
      {"```", "code fence"},
  };
  for (const auto& [lines, message] : cases) {
    EXPECT_THAT(parsing(kSmallJob + lines), FailsWith("jobs/job.toml:", message)) << lines;
  }
  EXPECT_THAT(parsing(kSmallJob, {"data.holdout=2"}), FailsWith("--set data.holdout=2: data.hol"));
  EXPECT_THAT(parsing(""), FailsWith("job.toml: model.path is required"));
  EXPECT_THAT(parsing(kSmallJob.substr(0, kSmallJob.find("loss"))),
              FailsWith(":6: train.loss is required"));
}

TEST(JobFile, RefusesWhatIsNotAvailableYet) {
  EXPECT_THAT(parsing(kSmallJob + "[[train.losses]]\nweight = -1"),
              FailsWith("weight", "0 or more"));
}

TEST(JobFile, ReplicasNeedASecondServerAndNoAllreduce) {
  const std::string cluster = "[cluster]\nreplicas = 2\n";
  EXPECT_EQ(parse(kSmallJob + cluster + "servers = 2").cluster.replicas, 2);
  EXPECT_THAT(parsing(kSmallJob + cluster), FailsWith("cluster.replicas", "2 servers"));
  EXPECT_THAT(parsing(kSmallJob + "sync = 'allreduce'\n" + cluster + "servers = 2"),
              FailsWith("cluster.replicas", "allreduce"));
}

TEST(JobFile, RefusesSchedulesAndGroupsThatMakeNoSense) {
  EXPECT_THAT(parsing(kSmallJob + "schedule = { name = 'step' }"), FailsWith("step_size"));
  EXPECT_THAT(parsing(kSmallJob + "schedule = { name = 'cosine', gamma = 0.5 }"),
              FailsWith("gamma"));
  EXPECT_THAT(parsing(kSmallJob + "schedule = { name = 'linear', end_factor = 2 }"),
              FailsWith("end_factor", "0 to 1"));
  EXPECT_THAT(parsing(kSmallJob + "group_size = 257"), FailsWith("group_size", "256"));
}

TEST(JobFile, ReadsHowGradientsTravel) {
  const Job job = parse(kSmallJob + R"(staleness = "unbounded"
clip_norm = 2
compression = { name = "topk", ratio = 0.25 }
[cluster]
transport = "tcp")");
  EXPECT_EQ(job.train.consistency.staleness, ps::Consistency::kUnbounded);
  EXPECT_EQ(job.train.clip_norm, 2.0);
  EXPECT_EQ(job.train.compression, (ps::Compression{ps::Compression::Kind::kTopK, 0.25}));
  EXPECT_EQ(job.cluster.transport, net::Transport::kTcp);
  EXPECT_EQ(parse(kSmallJob, {"train.staleness=3"}).train.consistency.staleness, 3);
  EXPECT_EQ(parse(kSmallJob, {"train.compression=bf16"}).train.compression.kind,
            ps::Compression::Kind::kBfloat16);
}

TEST(JobFile, RefusesConsistencyCompressionAndTableOptionsThatMakeNoSense) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"staleness = 'async'", R"(train.staleness: must be a number of steps or "unbounded")"},
      {"staleness = -1", "train.staleness: must be at least 0"},
      {"staleness = 1\nbackup_workers = 1", ":9: train.backup_workers: needs train.staleness = 0"},
      {"clip_norm = 0", "train.clip_norm: must be above 0"},
      {"compression = 'fp61'", "train.compression: "},
      {"compression = { name = 'topk', ratio = 2 }", "ratio"},
      {"compression = { name = 'fp16', ratio = 0.5 }", "ratio"},
      {"[cluster]\ntransport = 'udp'", "cluster.transport: "},
      {"[output]\nincremental_checkpoints = -1", "output.incremental_checkpoints: "},
      {"[parameters.e]\nmax_row = 1", "did you mean 'max_rows'"},
      {"[parameters.e]\nmax_bytes = '1 GB'", "parameters.e.max_bytes: must be an integer"},
      {"[parameters.e]\nmax_rows = 9\nevict = 'newest'", ":10: parameters.e.evict: "},
  };
  for (const auto& [lines, message] : cases) {
    EXPECT_THAT(parsing(kSmallJob + lines), FailsWith("jobs/job.toml:", message)) << lines;
  }
}

TEST(JobFile, DamagedFilesParseOrAreRefused) {
  std::mt19937 random(1);
  const std::string_view letters = "[]{}.=,\"'#\n\\ 0a-\xC3\xFF";
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text = kFullJob;
    text[random() % text.size()] = letters[random() % letters.size()];
    if (trial % 4 == 0) text.resize(random() % text.size());
    try {
      parse(text);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 2000);
}

TEST(JobFile, ParentFoldersFollowLinksButFilesKeepTheirNames) {
  const TemporaryFolder folder;
  make_directories(folder / "real/jobs");
  std::filesystem::create_directory_symlink("real/jobs", folder / "link");
  std::filesystem::create_symlink(folder.write("blob", ""), folder / "real/jobs/a.csv");
  const Job job = launch::parse_job(
      launch::read_job_source(folder.write("link/job.toml", kFullJob).string(), {}));
  const Path real = std::filesystem::canonical(folder / "real");
  EXPECT_EQ(job.model.path, real / "models/m.onnx");
  EXPECT_EQ(job.data.train[0], real / "jobs/a.csv");
}

}  // namespace
}  // namespace shoal::testing
