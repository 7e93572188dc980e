# The rest of this folder is headers. Each target that links this compiles its own copy, with its own
# flags, so no library has to export these functions.
add_library(rmsnorm_atomic_file INTERFACE)
target_sources(rmsnorm_atomic_file INTERFACE atomic_file.c)
