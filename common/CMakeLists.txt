shoal_library(common FOLDERS . PUBLIC fmt::fmt Threads::Threads)
shoal_library(optimizer FOLDERS optimizer PUBLIC shoal_common PRIVATE hwy::hwy)
