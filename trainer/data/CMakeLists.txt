shoal_library(data FOLDERS .
              PUBLIC shoal_features
              PRIVATE shoal_npz Arrow::arrow_shared nlohmann_json::nlohmann_json PkgConfig::xxhash)
