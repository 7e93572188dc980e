rms_add_core_suites(core host_copy open_devices streams)
