# The system's cargo comes first, since it is likely the oldest that the example is meant for.
find_program(CARGO cargo HINTS /usr/bin)
if(CARGO AND TARGET rmsnorm_command AND NOT RMSNORM_SANITIZE AND NOT RMSNORM_QUICK_TESTS)
  rms_add_pytest(rust_example test_rust_example.py
    ENVIRONMENT RMSNORM_COMMAND=$<TARGET_FILE:rmsnorm_command> CARGO=${CARGO})
endif()
