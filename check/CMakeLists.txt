rms_add_library(rmsnorm_check check system.c
  cases/arrays.c cases/case_list.c cases/describe.c cases/examples.c cases/inputs.c
  cases/phrases.c cases/spec.c cases/suite.c cases/visit.c
  cases/families/channels_first.c cases/families/epilogue.c cases/families/exact_sum.c
  cases/families/gates_and_groups.c cases/families/l2.c cases/families/modulation.c
  cases/families/plain.c
  trial/fault.c trial/fp_mode.c trial/geometry.c trial/placement.c trial/trial.c
  oracle/backward_bounds.c oracle/bounded_call.c oracle/bounds.c oracle/clamp.c
  oracle/error_model.c oracle/exact.c oracle/forward_bounds.c oracle/oracle.c
  compare/closeness.c compare/compare.c compare/distance.c compare/error_map.c compare/reader.c
  compare/running_difference.c
  conform/arithmetic.c conform/conform.c conform/diagnosis.c
  conform/findings.c conform/fingerprints.c
  conform/same_bits.c conform/subject.c
  conform/contract/contract.c conform/contract/copies.c conform/contract/dweight_blocks.c
  conform/contract/far_offsets.c conform/contract/leaks.c conform/contract/streams.c
  conform/contract/threads.c conform/contract/timed_hold.c conform/contract/transfers.c
  cross_check/built_in.c cross_check/check.c cross_check/given_tensors.c cross_check/row_walk.c
  cross_check/side.c cross_check/sweep.c cross_check/tally.c cross_check/whole_sums.c)
target_link_libraries(rmsnorm_check PUBLIC rmsnorm::rmsnorm PRIVATE $<BUILD_INTERFACE:Threads::Threads>)
add_subdirectory(explain)
