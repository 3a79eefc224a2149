shoal_library(job_file FOLDERS job
              PUBLIC shoal_common
              PRIVATE shoal_data shoal_ps_codec shoal_ps_config shoal_runtime tomlplusplus::tomlplusplus)
shoal_library(launch FOLDERS process cluster reduce
              PUBLIC shoal_common
              PRIVATE shoal_net shoal_optimizer shoal_ps_checkpoint shoal_report nlohmann_json::nlohmann_json)
shoal_library(init FOLDERS init PUBLIC shoal_trainer)
shoal_library(commands FOLDERS commands
              PUBLIC shoal_launch shoal_net
              PRIVATE shoal_init shoal_job_file shoal_npz shoal_ps shoal_trainer nlohmann_json::nlohmann_json)

pkg_check_modules(mpi REQUIRED IMPORTED_TARGET ompi-c)
find_library(PMIX_LIBRARY pmix HINTS ${mpi_LIBRARY_DIRS} REQUIRED)
add_library(shoal_mpi MODULE mpi/rank_host.cc mpi/ranks.cc)
target_link_libraries(shoal_mpi PRIVATE shoal_common PkgConfig::mpi ${PMIX_LIBRARY})
set_target_properties(shoal_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# A module, so that no other command waits for gRPC to build or to load.
file(GLOB serving CONFIGURE_DEPENDS serve/*.cc)
shoal_module(serve "${serving}" shoal_commands shoal_ps shoal_scoring shoal_serve_transport shoal_trainer
             nlohmann_json::nlohmann_json)

# A module, so that only a coordinator with cluster.metrics_port loads an HTTP server.
find_package(prometheus-cpp CONFIG REQUIRED)
shoal_module(metrics "metrics/exporter.cc;metrics/families.cc" shoal_ps prometheus-cpp::pull)

add_subdirectory(cli)

# Nothing here is hot, so the header-only parsers are not worth a longer build.
foreach(target shoal_init shoal_job_file shoal_launch shoal_commands shoal_metrics shoal_serve)
  target_compile_options(${target} PRIVATE -O1)
endforeach()
