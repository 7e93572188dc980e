foreach(backend reference cpu example openblas)
  if(NOT TARGET rmsnorm-${backend} OR NOT RMSNORM_TOOLS)
    continue()
  endif()
  add_test(NAME conform_${backend} COMMAND rmsnorm_command conform $<TARGET_FILE:rmsnorm-${backend}>)
endforeach()

# cpu runs every case, and its bits are the published ones on every machine.
if(RMSNORM_TOOLS)
  set(manual ${PROJECT_SOURCE_DIR}/docs/checking.md)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
  file(STRINGS ${manual} fingerprints REGEX "^(fingerprint|  [a-z0-9-]+) +[0-9a-f]+$")
  list(JOIN fingerprints "\n" fingerprints)
  set_tests_properties(conform_cpu PROPERTIES
    PASS_REGULAR_EXPRESSION "conforms: [0-9]+ passed, 0 failed, 0 unsupported\n${fingerprints}\n")
  # The oracle agrees with itself whatever it computes, so it is held to the bits of 0.1.0's.
  set_tests_properties(conform_reference PROPERTIES PASS_REGULAR_EXPRESSION
    "conforms: .* e35937b64681f42f.* 403ea48f35e4211b.* 472008f0dab61333.* 80422ef0e2c4080c\
.* f2abe40b132d75e6.* 72c21b9a7c1bdaf6.* 36b8e3006fab9b01")
endif()

foreach(fault
    none dropped_tail eps_outside_root truncated_bf16 narrow_accumulation nan_output
    unwritten_output write_past_row read_past_row changed_dy weight_twice no_accumulation
    ignored_strides early_dx dirty_scratch scratch_overrun unrepeatable changed_mode false_accuracy
    false_full_range false_same_bits no_support refuses_all refuses_backward hostile_text crash
    crash_on_open early_exit hang right_gate gate_always_after gate_always_silu no_gate_rounding
    rough_exponential ignored_groups first_groups_weight right_at_any_size long_dweight_zero
    long_dweight_scaled wide_dx_scaled)
  rms_add_backend(${fault} faulty.c TEST_FOLDER ${CMAKE_CURRENT_BINARY_DIR}/faulty)
  target_compile_definitions(rmsnorm-${fault} PRIVATE FAULT=${fault} NAME="${fault}")
  target_compile_options(rmsnorm-${fault} PRIVATE -O1 -fno-sanitize=all) # conform must catch it
  set_target_properties(rmsnorm-${fault} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
set_target_properties(rmsnorm-none PROPERTIES EXPORT_COMPILE_COMMANDS ON) # linted once

rms_add_suite(check compare/test_compare.c cross_check/test_check.c
  cross_check/test_given_tensors.c test_failures.c
  test_verdicts.c LIBRARIES rmsnorm::check test_mock)
target_compile_definitions(test_check PRIVATE FAULTY="${CMAKE_CURRENT_BINARY_DIR}/faulty")

add_subdirectory(explain)
