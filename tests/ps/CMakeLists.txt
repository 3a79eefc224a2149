shoal_test(ps FOLDERS . LIBRARIES shoal_ps shoal_net)
shoal_test(checkpoint FOLDERS checkpoint LIBRARIES shoal_ps_checkpoint shoal_ps_server)

add_executable(ps_step ${PROJECT_SOURCE_DIR}/bench/ps_step.cc)
target_link_libraries(ps_step PRIVATE shoal_ps)
add_subdirectory(store)
add_subdirectory(api)
