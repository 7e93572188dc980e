/* Random problems for test_same_bits.c. A problem is a forward and a backward on the same inputs.
 * problem.c draws its dtypes, options and layouts. operands.c then gives it values, and the results
 * that spec.c expects. All randomness comes from one seeded generator. */
#ifndef TESTS_BACKENDS_CPU_PROBLEM_H
#define TESTS_BACKENDS_CPU_PROBLEM_H

#include <rmsnorm/rmsnorm.h>

#include "spec.h"

/* The inputs come first. ADDEND is the residual in forward, and dsum in backward. */
typedef enum problem_operand {
    X,
    WEIGHT,
    BIAS,
    DY,
    ADDEND,
    GATE,
    SUM,
    Y,
    DX,
    DGATE,
    DWEIGHT,
    DBIAS
} problem_operand;

enum { FIRST_OUTPUT = SUM, OPERANDS = DBIAS + 1 };

static inline bool has_shape_of_x(problem_operand operand) {
    return operand != WEIGHT && operand != BIAS && operand != DWEIGHT && operand != DBIAS;
}

typedef enum operand_layout {
    ROW_MAJOR,
    PADDED_ROWS,    /* as in a slice of a wider tensor */
    CHANNELS_FIRST, /* the width comes second, as an image's channels do */
    SPACED_ELEMENTS /* which the core must pack */
} operand_layout;

typedef struct test_problem {
    spec_problem spec; /* without its arrays */
    bool accumulate;
    rms_dtype dtypes[OPERANDS]; /* RMS_DTYPE_NONE for an operand that is absent */
    operand_layout layouts[OPERANDS];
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

/* Draws the statistic and, unless there is a gate, the exact sum and the steps of the epilogue. */
test_problem with_epilogue(test_problem problem);

/* Puts two more leading dimensions before the problem's rows. The weight and the bias get some of
 * the three: mostly the first, or all. */
test_problem with_modulation(test_problem problem, int64_t first, int64_t second);

/* The first gives one layout to all operands of x's shape. The second makes a random half of those
 * channels-first. */
test_problem with_layout(test_problem problem, operand_layout layout);
test_problem with_mixed_layouts(test_problem problem);

#endif
