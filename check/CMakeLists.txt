rms_add_library(rmsnorm_check check
  cases/examples.c cases/inputs.c cases/spec.c cases/suite.c cases/visit.c compare/closeness.c
  compare/compare.c compare/distance.c compare/error_map.c compare/reader.c compare/statistics.c
  conform/arithmetic.c conform/conform.c conform/contract/contract.c conform/contract/copies.c
  conform/contract/dweight_blocks.c conform/contract/streams.c conform/contract/threads.c
  conform/findings.c conform/subject.c cross_check/check.c cross_check/given_tensors.c
  cross_check/tally.c oracle/oracle.c trial/placement.c trial/trial.c)

target_link_libraries(rmsnorm_check PUBLIC rmsnorm::rmsnorm PRIVATE Threads::Threads)
add_subdirectory(explain)
