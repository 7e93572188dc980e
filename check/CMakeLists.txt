rms_add_library(rmsnorm_check check
  case.c check.c conform.c contract.c findings.c judge.c memory_slots.c
  order.c repetition.c streams.c subject.c examples.c given.c inputs.c oracle.c placement.c sides.c
  suite.c trial.c visit.c
  compare/closeness.c compare/compare.c compare/distance.c compare/error_map.c compare/reader.c
  compare/statistics.c)
target_link_libraries(rmsnorm_check PUBLIC rmsnorm::rmsnorm PRIVATE Threads::Threads)
add_subdirectory(explain)
