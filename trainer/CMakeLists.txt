add_subdirectory(data)
add_subdirectory(report)
shoal_library(autodiff FOLDERS autodiff PUBLIC shoal_graph)
shoal_library(trainer FOLDERS . loop metrics model step sync
              PUBLIC shoal_data shoal_import shoal_ps_config shoal_report shoal_runtime
              PRIVATE shoal_autodiff shoal_cpu shoal_net shoal_ps_checkpoint shoal_ps_client nlohmann_json::nlohmann_json)
