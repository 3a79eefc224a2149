file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(shoal ${sources})
target_compile_definitions(shoal PRIVATE SHOAL_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, so the header-only parser is not worth a longer build.
target_compile_options(shoal PRIVATE -O1)
target_link_libraries(shoal PRIVATE shoal_commands CLI11::CLI11)
add_dependencies(shoal shoal_metrics shoal_mpi)
