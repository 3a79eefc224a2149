shoal_test(devices FOLDERS . LIBRARIES shoal_autodiff shoal_gpu shoal_runtime ${CMAKE_DL_LIBS})
target_compile_definitions(devices_test PRIVATE SHOAL_COMPILER="${CMAKE_CXX_COMPILER}"
                           SHOAL_HOST_THREADS="${CMAKE_CURRENT_SOURCE_DIR}/host_threads.h")
add_dependencies(devices_test shoal_devices)

# A program of its own, because the other must start where CUDA's libraries are missing.
if(TARGET shoal_cuda)
  shoal_test(cuda FOLDERS cuda LIBRARIES shoal_autodiff shoal_cuda_driver)
  target_sources(cuda_test PRIVATE cases.cc)
endif()
