shoal_library(ps_config FOLDERS . PUBLIC shoal_common shoal_optimizer)
