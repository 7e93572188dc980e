# The rest of this folder's tests, and the command's, load these from build/tests/check/faulty.
set(faulty_folder ${CMAKE_CURRENT_BINARY_DIR}/faulty)
foreach(fault
    none dropped_tail eps_outside_root n_minus_1 truncated_bf16 narrow_accumulation nan_output
    unwritten_output write_past_row read_past_row changed_dy weight_twice no_accumulation
    ignored_strides early_dx dirty_scratch scratch_overrun unrepeatable changed_mode false_accuracy
    false_full_range false_same_bits only_f64 refuses_all refuses_backward hostile_text crash
    crash_on_open early_exit hang right_gate gate_always_after gate_always_silu no_gate_rounding
    rough_exponential ignored_groups first_groups_weight right_at_any_size long_dweight_zero
    long_dweight_scaled wide_dx_scaled padded_width forward_only)
  string(TOUPPER ${fault} enumerator)
  rms_add_backend(${fault} faulty.c TEST_FOLDER ${faulty_folder})
  target_compile_definitions(rmsnorm-${fault} PRIVATE FAULT=${enumerator} NAME="${fault}")
  # It is conform that must catch each fault, and not a sanitizer.
  target_compile_options(rmsnorm-${fault} PRIVATE -O1 -fno-sanitize=all)
  set_target_properties(rmsnorm-${fault} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
# The linter then reads their source only once.
set_target_properties(rmsnorm-none PROPERTIES EXPORT_COMPILE_COMMANDS ON)

# The library does not export the two modules that cases/ tests, so their sources are compiled in.
rms_add_suite(check
  cases/test_phrases.c cases/test_spec.c cases/test_visit.c
  compare/test_closeness.c compare/test_compare.c
  conform/planted.c conform/test_conform.c conform/test_planted_faults.c
  cross_check/test_built_in.c cross_check/test_check.c cross_check/test_given_tensors.c
  oracle/test_bounded_call.c oracle/test_clamp.c
  test_failures.c fixtures.c
  ${PROJECT_SOURCE_DIR}/check/cases/phrases.c ${PROJECT_SOURCE_DIR}/check/cases/spec.c
  LIBRARIES rmsnorm::check test_mock)
target_compile_definitions(test_check PRIVATE FAULTY="${faulty_folder}")

if(TARGET rmsnorm_command)
  foreach(backend cpu reference)
    rms_add_pytest(conform_${backend} conform/test_fingerprints.py -k test_${backend}
      ENVIRONMENT RMSNORM_COMMAND=$<TARGET_FILE:rmsnorm_command>
                  PLUGIN=$<TARGET_FILE:rmsnorm-${backend}>)
  endforeach()
  foreach(backend example openblas)
    if(TARGET rmsnorm-${backend})
      add_test(NAME conform_${backend}
        COMMAND rmsnorm_command conform $<TARGET_FILE:rmsnorm-${backend}>)
    endif()
  endforeach()
endif()

# This is always built, so that it cannot go stale.
rms_add_suite(conform_without_the_command conform/test_without_the_command.c LIBRARIES rmsnorm::check)
target_compile_definitions(test_conform_without_the_command PRIVATE
  MANUAL="${PROJECT_SOURCE_DIR}/docs/reference/checking.md" EXAMPLE_PLUGIN="$<TARGET_FILE:rmsnorm-example>")
if(TARGET rmsnorm_command)
  set_tests_properties(conform_without_the_command PROPERTIES DISABLED ON)
endif()

add_subdirectory(explain)
