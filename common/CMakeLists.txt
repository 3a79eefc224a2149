shoal_library(common FOLDERS . PUBLIC fmt::fmt Threads::Threads)
