/* What the tests of the cpu backend's threads share. These work in any thread or process. */
#ifndef TESTS_CPU_FIXTURES_H
#define TESTS_CPU_FIXTURES_H

#include "suite.h"

enum { WIDTH = 4096, MANY_ROWS = 256 };

int thread_count(void);

/* Whether the cpu backend normalizes this many rows correctly. */
bool computes(int64_t rows);

/* Runs a parallel region, and counts its threads that have not been in an earlier one. */
int new_members(void);

#endif
