rms_add_suite(dlpack test_dlpack.c)
