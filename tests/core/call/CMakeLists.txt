rms_add_core_suites(core args bad_calls gates_and_groups lower packing passes pieces samples scratch)
target_compile_definitions(test_core_gates_and_groups PRIVATE
  EXAMPLE_PLUGIN="$<TARGET_FILE:rmsnorm-example>")
add_dependencies(test_core_gates_and_groups rmsnorm-example)
