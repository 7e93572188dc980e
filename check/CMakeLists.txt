rms_add_library(rmsnorm_check check
  case.c check.c compare.c conform.c examples.c given.c inputs.c oracle.c placement.c sides.c
  suite.c trial.c)
target_link_libraries(rmsnorm_check PUBLIC rmsnorm::rmsnorm)
