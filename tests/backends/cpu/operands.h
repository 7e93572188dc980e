/* The tensors of a problem: random inputs, room for the outputs, and what those must come to hold.
 */
#ifndef TESTS_BACKENDS_CPU_OPERANDS_H
#define TESTS_BACKENDS_CPU_OPERANDS_H

#include "problem.h"

typedef struct problem_operands {
    rms_tensor *tensors[OPERANDS]; /* NULL for an operand that is absent */
    /* An output's memory before a call and after it, from its first element to its last. */
    void *before[OPERANDS], *expected[OPERANDS];
    int64_t spans[OPERANDS]; /* of that memory, in elements */
    int64_t rescued_rows, clamped_rows;
} problem_operands;

/* With `unusual_rows`, some rows are zeros, hold an infinity or a NaN, or lie at either end of
 * f32's range. */
problem_operands make_operands(const test_problem *problem, rms_device *device, bool unusual_rows);
void release_operands(const problem_operands *operands);

/* So that an output which is not written cannot pass on what an earlier run left there. */
void reset_outputs(const problem_operands *operands);

/* Returns the first place in an output's memory that is not as expected, or else -1. */
int64_t find_wrong_element(const problem_operands *operands, problem_operand output);

#endif
