rms_add_core_suites(core bad_tensors dict overlap random tensor)
