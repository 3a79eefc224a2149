shoal_library(report FOLDERS . PUBLIC shoal_common
              PRIVATE absl::crc32c absl::strings nlohmann_json::nlohmann_json protobuf::libprotobuf)
shoal_protobuf(shoal_report tensorboard)
set_source_files_properties(event_file.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(shoal_report PRIVATE -O1)
