rms_add_backend(reference reference.c)
