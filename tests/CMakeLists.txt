find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

shoal_library(test_support FOLDERS support PUBLIC shoal_common GTest::gmock_main)
target_compile_definitions(shoal_test_support PRIVATE SHOAL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

shoal_test(common FOLDERS common LIBRARIES shoal_common)
shoal_test(launch FOLDERS launch LIBRARIES shoal_job_file shoal_launch shoal_optimizer)
add_subdirectory(common/optimizer)
add_subdirectory(ps)
shoal_test(npz FOLDERS common/npz LIBRARIES shoal_npz)
shoal_test(features FOLDERS worker/features LIBRARIES shoal_features)
shoal_test(data FOLDERS trainer/data LIBRARIES shoal_data shoal_npz)
add_subdirectory(trainer/data/bench)
