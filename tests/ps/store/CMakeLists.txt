shoal_test(store FOLDERS . LIBRARIES shoal_ps_store nlohmann_json::nlohmann_json)
target_compile_definitions(store_test PRIVATE
  TORCH_STEPS="${PROJECT_SOURCE_DIR}/tests/common/optimizer/torch_steps.json")

add_executable(table_speed ${PROJECT_SOURCE_DIR}/bench/table_speed.cc)
target_link_libraries(table_speed PRIVATE shoal_ps_store)
