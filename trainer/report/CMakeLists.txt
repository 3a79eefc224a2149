set(generated ${PROJECT_BINARY_DIR}/shoal_proto)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/tensorboard.pb.cc ${generated}/tensorboard.pb.h
                   COMMAND protobuf::protoc --cpp_out=${generated} -I${PROJECT_SOURCE_DIR}/proto tensorboard.proto
                   DEPENDS ${PROJECT_SOURCE_DIR}/proto/tensorboard.proto)
add_custom_target(shoal_tensorboard_schema DEPENDS ${generated}/tensorboard.pb.cc)
# Building shoal_proto makes all the generated headers, which the linter reads.
add_dependencies(shoal_proto shoal_tensorboard_schema)

shoal_library(report FOLDERS . PUBLIC shoal_common
              PRIVATE absl::crc32c absl::strings nlohmann_json::nlohmann_json protobuf::libprotobuf)
add_dependencies(shoal_report shoal_tensorboard_schema)
target_sources(shoal_report PRIVATE ${generated}/tensorboard.pb.cc)
set_source_files_properties(${generated}/tensorboard.pb.cc event_file.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(shoal_report SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_compile_options(shoal_report PRIVATE -O1)
