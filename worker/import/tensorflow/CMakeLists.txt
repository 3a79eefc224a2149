find_package(Snappy CONFIG REQUIRED)

shoal_library(tensorflow_import FOLDERS . files ops translate PUBLIC shoal_builder
              PRIVATE protobuf::libprotobuf absl::crc32c Snappy::snappy)
shoal_protobuf(shoal_tensorflow_import tensorflow)
target_compile_options(shoal_tensorflow_import PRIVATE -O1)

shoal_module(tensorflow module/entry.cc shoal_tensorflow_import)
