# The system's cargo comes first, since it is likely the oldest that the example is meant for.
find_program(CARGO cargo HINTS /usr/bin)
if(CARGO AND RMSNORM_TOOLS AND NOT RMSNORM_SANITIZE)
  rms_add_pytest(rust_example test_rust_example.py
    ENVIRONMENT RMSNORM_COMMAND=$<TARGET_FILE:rmsnorm_command> CARGO=${CARGO})
endif()
