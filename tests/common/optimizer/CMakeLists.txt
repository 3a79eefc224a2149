shoal_test(optimizer FOLDERS . LIBRARIES shoal_optimizer hwy::hwy nlohmann_json::nlohmann_json)
target_compile_definitions(optimizer_test PRIVATE TORCH_STEPS="${CMAKE_CURRENT_SOURCE_DIR}/torch_steps.json")
