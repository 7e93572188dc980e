/* Seeded engines and inputs for the confusion tests, and explain's verdict on their results. */
#ifndef TESTS_DRAWS_H
#define TESTS_DRAWS_H

#include "engines.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define PICK(type, ...) ((type[]){__VA_ARGS__}[below(LENGTH(((type[]){__VA_ARGS__})))])

void seed_draws(uint64_t seed);
uint64_t below(uint64_t limit);
double uniform(void);
double normal(void);
/* How many engines of each kind to draw: the variable DRAWS, or else `usual`. */
int draw_count(int usual);

data allocate_data(int64_t rows, int64_t width);
/* 1 to 100 rows, of 24 to 4096 columns. */
data draw_shape(void);
void free_data(const data *d);

/* What an engine must have, for a fault to apply to it. */
enum {
    NEEDS_16_BITS = 1,
    NEEDS_F32_RANGE = 2, /* and rows of 1e20 */
    NEEDS_WEIGHT = 4,
    NEEDS_NO_OFFSET = 8,
    NEEDS_RESIDUAL = 16,
    NEEDS_GATE = 32,
    NEEDS_DSUM = 64
};

/* A right engine. */
engine draw_engine(unsigned needs, int64_t width, rms_direction direction);

/* From CONSTANT on, these are values on which rounding errors do not average out. */
typedef enum style {
    PLAIN,
    OUTLIER,
    SPREAD,
    SHIFTED,
    CONSTANT,
    GIANT,
    EQUAL_ROWS,
    TWO_VALUES,
    QUANTIZED,
    MASSIVE,
    STYLES
} style;

void draw_values(const engine *e, unsigned needs, style kind, const data *d);

/* `results` has a bit for the role of each result to judge. */
rms_explanation explain(const engine *stated, const data *d, unsigned results);
/* Runs an engine, and returns the bits of the results that it gave. */
unsigned run_engine(const engine *e, const data *d, rms_direction direction);

/* How a result differs from the one that another engine gives on the same inputs. */
typedef struct distance {
    double relative; /* the sum of the differences' magnitudes, over that of the values' */
    double unequal;  /* the share of the elements */
} distance;

distance distance_to(const engine *other, const data *d, rms_role result);

#endif
