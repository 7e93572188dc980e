rms_add_suite(explain test_explain.c LIBRARIES rmsnorm::check)

rms_add_suite(confusion test_confusion.c test_training_sizes.c test_unknown_formulas.c draws.c
  engines.c LIBRARIES rmsnorm::check)
