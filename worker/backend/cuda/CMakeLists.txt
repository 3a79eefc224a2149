# A module of its own, so that the command starts where CUDA's libraries are missing.
find_package(CUDAToolkit 13 QUIET)
if(CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT (CUDAToolkit_FOUND AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY))
  message(STATUS "Building without GPU support, which needs CUDA 13 and cuDNN 9")
  return()
endif()

shoal_library(cuda_driver FOLDERS . PUBLIC shoal_gpu
              PRIVATE CUDA::cudart CUDA::nvrtc CUDA::cublasLt ${CUDNN_LIBRARY})
target_include_directories(shoal_cuda_driver SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
# cuDNN marks the handle attributes as deprecated, but plans still need them before 9.8.
target_compile_options(shoal_cuda_driver PRIVATE -Wno-deprecated-declarations)

shoal_module(cuda module/module.cc shoal_cuda_driver)
add_dependencies(shoal_devices shoal_cuda)

find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT (NCCL_INCLUDE_DIR AND NCCL_LIBRARY))
  message(STATUS "Building without NCCL, which allreduce needs on several GPUs")
  return()
endif()
shoal_module(nccl nccl/collective.cc shoal_common CUDA::cudart ${NCCL_LIBRARY})
target_include_directories(shoal_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
add_dependencies(shoal_devices shoal_nccl)
