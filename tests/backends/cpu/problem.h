/* Random problems for test_same_bits.c. A problem is a forward and a backward on the same inputs,
 * with the results that spec.c expects of both. All randomness comes from one seeded generator. */
#ifndef TESTS_BACKENDS_CPU_PROBLEM_H
#define TESTS_BACKENDS_CPU_PROBLEM_H

#include <rmsnorm/rmsnorm.h>

#include "spec.h"

/* The inputs come first. ADDEND is the residual in forward, and dsum in backward. */
typedef enum problem_operand {
    X,
    WEIGHT,
    DY,
    ADDEND,
    GATE,
    SUM,
    Y,
    DX,
    DGATE,
    DWEIGHT
} problem_operand;

enum { FIRST_OUTPUT = SUM, OPERANDS = DWEIGHT + 1 };

/* What dweight holds before a call, which matters if the call accumulates. */
#define OLD_DWEIGHT 1

typedef struct test_problem {
    spec_problem spec;
    bool accumulate;
    rms_dtype dtypes[OPERANDS]; /* RMS_DTYPE_NONE for an operand that is absent */
    bool is_channels_first[OPERANDS];

    /* fill_problem sets these. */
    float *values[OPERANDS]; /* the inputs, and the expected outputs */
    rms_tensor *tensors[OPERANDS];
    int64_t rescued_rows;
} test_problem;

uint32_t random_below(uint32_t limit);
bool one_in(uint32_t chances);

/* These three choose a problem's dtypes and options. `dtype` is that of the rows. With
 * RMS_DTYPE_NONE, each operand's is drawn by itself. */
test_problem draw_plain_problem(int64_t rows, int64_t width, rms_dtype dtype);
test_problem draw_gated_or_grouped_problem(int64_t rows, int64_t width, rms_dtype dtype);

/* The mixtures of f32 and one 16-bit dtype. Together they reach every entry of kernels/formats.h
 * that needs no gate. */
enum { MIXTURES = 256 };
test_problem mixed_dtype_problem(int64_t rows, int64_t width, rms_dtype half, int mixture);

/* These make all operands that have rows channels-first, or a random half of them. */
test_problem with_channels_first(test_problem problem);
test_problem with_mixed_layouts(test_problem problem);

/* Draws the inputs, makes the tensors, and computes the expected outputs. With `unusual_rows`, some
 * rows are zeros, hold an infinity or a NaN, or lie at either end of f32's range. */
void fill_problem(test_problem *problem, rms_device *device, bool unusual_rows);
void release_problem(const test_problem *problem);

int64_t element_count(const test_problem *problem, problem_operand operand);

/* Where an operand's tensor has the element that its `values` have at index i. */
int64_t place_of_element(const test_problem *problem, problem_operand operand, int64_t i);

#endif
