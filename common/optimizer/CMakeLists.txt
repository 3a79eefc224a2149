shoal_library(optimizer FOLDERS . PUBLIC shoal_common PRIVATE hwy::hwy)
# Only the fused multiply-adds that the code asks for, so that a tail rounds like a whole vector.
target_compile_options(shoal_optimizer PRIVATE -ffp-contract=off)
