#include "launch/cli/commands.h"
#include "launch/cli/flags.h"
#include "launch/commands/serve.h"

namespace shoal::launch {
namespace {

constexpr CommandHelp kServeHelp{
    "serve", "Serve models over HTTP and gRPC",
    R"(Speaks the Open Inference Protocol, as Triton and KServe do, and prints its addresses. Requests go to
/v2/models/NAME/infer, with raw columns or ready tensors. It runs until Ctrl-C.

Examples:
  # A run, finished or still training
  shoal serve runs/job

  shoal serve runs/job/model.onnx --name clicks --http-port 9000 --grpc-port 9001

  # A repository: the latest version of each model that `shoal export --repository` has added
  shoal serve models --workers 2)"};

void add_serving_network(CLI::App& command, ServeOptions& options) {
  constexpr int kLastPort = 65535;
  add_value(command, "--host", options.host, "ADDRESS", "The address to listen on")
      ->capture_default_str();
  add_number(command, "--http-port", options.http_port, 0, kLastPort,
             "Also for /metrics; 0 is any free one");
  add_number(command, "--grpc-port", options.grpc_port, 0, kLastPort, "0 is any free one");
  CLI::Option* certificate =
      add_value(command, "--tls-cert", options.certificate, "FILE", "A PEM certificate chain");
  CLI::Option* key =
      add_value(command, "--tls-key", options.private_key, "FILE", "Its private key");
  certificate->needs(key);
  key->needs(certificate);
  add_value(command, "--token-file", options.token_file, "FILE", "Require this bearer token");
  command.add_flag("--allow-load", options.allow_load,
                   "Let clients load and unload a repository's models");
  add_value(command, "--listen", options.listen, "HOST:PORT", "Where workers of other hosts join");
  add_value(command, "--join", options.join, "HOST:PORT",
            "Run only workers, for the front end that listens there");
  add_security(command, options.security);
}

void add_serving_limits(CLI::App& command, ServeOptions& options) {
  const auto add_limit = [&](const char* flag, auto& limit, int64_t most, const char* help) {
    add_number(command, flag, limit, int64_t{1}, most, help);
  };
  add_count(command, "--keep-versions", options.kept_versions, 1, "Served at once, of each model");
  add_limit("--max-batch", options.max_batch, 1 << 20,
            "Rows; by default 256, and fewer of wide ones");
  add_limit("--max-queue", options.max_queue, 1 << 20, "Requests; more get 503");
  add_limit("--max-request-mb", options.max_request_mb, 256, "Of a body, also once inflated");
  add_limit("--row-cache-mb", options.row_cache_mb, 1 << 20, "Of each worker, for a run's tables");
  add_timeout(command, options.timeout_seconds, "The longest that a request may take");
}

}  // namespace

void add_serve_command(CommandLine& line, const std::vector<std::string>& arguments) {
  const auto [command, options] = line.add<ServeOptions>(kServeHelp, serve_command);
  options.arguments = arguments;
  add_value(command, "--name", options.name, "NAME",
            "In requests; by default that of the file or folder");
  add_serving_network(command, options);
  add_count(command, "--workers", options.workers, 0, "Worker processes on this host");
  add_count(command, "--threads", options.threads, 1,
            "Of each worker; by default its share of the cores");
  add_count(command, "--servers", options.servers, 1, "For the tables of a run's checkpoint");
  add_serving_limits(command, options);
  add_model(command, options.model)
      ->required(false)
      ->description("A model, a repository or a run folder");
  add_device(command, options.device);
  command.add_option(kWorkerRankFlag, options.worker_rank)->group("");
}

}  // namespace shoal::launch
