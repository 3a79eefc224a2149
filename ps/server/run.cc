#include "ps/server/run.h"

#include "common/net/socket_channel.h"
#include "ps/server/server.h"
#include "ps/server/shard_files.h"

namespace shoal::ps {

void run_server(const ServerOptions& options) {
  const net::Listener listener = net::listen(options.listen_address);
  ServerOptions bound = options;
  bound.listen_address = listener.address;
  Server server(std::move(bound), {save_shards, load_shards});
  run_role(server, *listener.channel);
}

}  // namespace shoal::ps
