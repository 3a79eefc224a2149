shoal_library(job_file FOLDERS job
              PUBLIC shoal_common
              PRIVATE shoal_data shoal_ps_codec shoal_ps_config shoal_runtime tomlplusplus::tomlplusplus)
shoal_library(launch FOLDERS process cluster
              PUBLIC shoal_common
              PRIVATE shoal_ps_checkpoint nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
shoal_library(commands FOLDERS commands
              PUBLIC shoal_launch
              PRIVATE shoal_job_file shoal_npz shoal_ps shoal_trainer nlohmann_json::nlohmann_json)

pkg_check_modules(mpi REQUIRED IMPORTED_TARGET ompi-c)
add_library(shoal_mpi MODULE mpi/ranks.cc)
target_include_directories(shoal_mpi PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(shoal_mpi PRIVATE PkgConfig::mpi)
set_target_properties(shoal_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_executable(shoal main.cc)
target_compile_definitions(shoal PRIVATE SHOAL_VERSION="${PROJECT_VERSION}")
target_link_libraries(shoal PRIVATE shoal_commands CLI11::CLI11)
add_dependencies(shoal shoal_mpi)

# Nothing here is hot, so the header-only parsers are not worth a longer build.
foreach(target shoal_job_file shoal_launch shoal_commands shoal)
  target_compile_options(${target} PRIVATE -O1)
endforeach()
