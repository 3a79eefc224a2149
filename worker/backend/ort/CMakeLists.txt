# A module of its own, so that building the command does not wait for it. It takes only the header
# of ONNX Runtime: the library is the user's.
find_path(ORT_INCLUDE_DIR onnxruntime_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)

shoal_library(ort_device FOLDERS . PUBLIC shoal_graph PRIVATE shoal_formats shoal_runtime ${CMAKE_DL_LIBS})
target_include_directories(shoal_ort_device SYSTEM PUBLIC ${ORT_INCLUDE_DIR})
target_compile_options(shoal_ort_device PRIVATE -O1)

shoal_module(ort module/module.cc shoal_ort_device)
add_dependencies(shoal_devices shoal_ort)
