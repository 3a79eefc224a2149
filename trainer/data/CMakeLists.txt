find_package(Parquet CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)

shoal_library(data FOLDERS . formats formats/columnar
              PUBLIC shoal_features
              PRIVATE shoal_npz Arrow::arrow_shared nlohmann_json::nlohmann_json
                      Parquet::parquet_shared PkgConfig::xxhash simdjson::simdjson)
# Their headers are heavy, so an edit to another file should not compile them again.
file(GLOB heavy_sources formats/columnar/*.cc formats/json_lines_format.cc)
set_source_files_properties(${heavy_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
