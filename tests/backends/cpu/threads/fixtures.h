/* What the tests of the cpu backend's threads share. These functions do not use CUnit, so they work
 * in any thread, and in the child of a fork. */
#ifndef TESTS_BACKENDS_CPU_THREADS_FIXTURES_H
#define TESTS_BACKENDS_CPU_THREADS_FIXTURES_H

#include <rmsnorm/rmsnorm.h>

/* MANY_ROWS are worth a team, even one that the proxy must lead. FEW_ROWS are worth a team only if
 * the caller can lead it. */
enum { WIDTH = 4096, FEW_ROWS = 8, MANY_ROWS = 256 };

/* The threads of this process. */
int thread_count(void);

/* Runs a parallel region, and counts its threads that have not been in an earlier one of these. */
int new_threads_in_region(void);

/* Whether a forward turns a tensor of ones into `output` correctly. The two may be the same tensor.
 * This allocates nothing of its own. */
bool normalizes_ones(const rms_tensor *ones, rms_tensor *output);

/* Opens the cpu backend, and returns whether it normalizes so many rows correctly. */
bool computes_correctly(int64_t rows);

#endif
