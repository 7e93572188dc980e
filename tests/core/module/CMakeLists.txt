rms_add_core_suites(core gradients load module norm)
