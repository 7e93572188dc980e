/* The one argument that every kernel takes. The planner fills it in, and the kernels only read it.
 * kernels/sizes.h defines the words. */
#ifndef CUDA_KERNELS_PARAMS_H
#define CUDA_KERNELS_PARAMS_H

#include <rmsnorm/plugin.h>

#include "kernels/sizes.h"

/* Divides any number under 2^31 by a constant: the quotient is number * multiplier >> shift. */
typedef struct fast_divisor {
    uint32_t multiplier, shift;
} fast_divisor;

/* Where an operand lies. Rows are numbered across the call's three outer axes, and row r starts at
 *
 *     data + r                       * stride_deltas[2]
 *          + r / outer[2]            * stride_deltas[1]
 *          + r / outer[2] / outer[1] * stride_deltas[0]
 *
 * Each delta is that axis's stride in bytes, minus the span of the axis inside it. Unlike the
 * strides themselves, the deltas need no remainders. */
typedef struct tensor_ref {
    char *data; /* NULL for an operand that the call lacks */
    int64_t stride_deltas[RMS_OUTER_RANK];
    rms_dtype dtype;
    int32_t element_stride; /* in elements. Only the kernels for pixels take any but 1. */
} tensor_ref;

/* A row with less is rescued. */
#define MIN_MEAN_SQUARE 0x1p-100

/* All that a row's outputs need to know about the row as a whole. */
typedef struct row_stats {
    double rstd;
    double mean_g_xhat; /* backward only */
    /* Whether the row is computed in f64, because f32 lacks the range. The flag is so wide that the
     * struct has no padding, which compute-sanitizer would report as uninitialized. */
    int64_t rescued;
} row_stats;

/* The subtotals of one slice of a row, for each of the sums that row_stats.cuh takes in f32. */
typedef struct slice_sums {
    float squares[SUBTOTALS], products[SUBTOTALS], both_nonzero[SUBTOTALS];
} slice_sums;

/* What a kernel must know about its grid, beyond what CUDA tells it. */
typedef struct grid_params {
    int32_t cluster_blocks;   /* 1 without clusters */
    uint32_t rows_per_thread; /* consecutive rows, taken one after another; 1 in forward */
    int32_t columns;          /* of this launch, which may cover only some of a row's slices */
    int64_t slices;           /* of a whole row */
} grid_params;

/* How a grid falls into samples. A sample's tiles are consecutive. */
typedef struct sample_params {
    uint32_t rows, tiles; /* of each sample */
    fast_divisor by_tiles;
} sample_params;

/* Each 64 bytes of this struct that a kernel reads cost it a cache miss, which a small call feels.
 * So fields stand beside those that are read with them. */
typedef struct norm_params {
    uint32_t rows;
    /* A call without an offset has -0.0 here, since adding that changes no value, nor the sign of a
     * zero. A call without a weight has 1, and the kernels add it to zeros. */
    float weight_offset;
    int64_t width; /* of one group */
    /* A mean square is sum * inverse_width + eps. The L2 statistics have 1 for the first, and a
     * clamped one has 0 for the second. */
    double eps, inverse_width;
    double min_fast_mean_square; /* a row with less may be rescued or clamped */
    rms_dtype early_rounding;
    grid_params grid;
    tensor_ref x, weight, y, residual, dy, dx, dsum;

    /* Backward's shared memory holds the tables of kernels/tables.h, and then the staged rows. */
    int32_t tables_bytes;
    int32_t stage_bytes; /* of one thread's inputs for one row */
    int32_t stages;      /* 2 if there is room, and else 1 */

    /* backward_rows stores dweight itself, unless it is given `partials` or `terms` to fill. Then
     * add_partials finishes the sum. */
    int32_t partial_count;       /* of each sample */
    int32_t partials_per_thread; /* in add_partials; a power of two */
    bool accumulate;
    int64_t full_width; /* of all groups together */
    float *partials;    /* [samples][partial_count][full_width] */
    float *terms;       /* [rows][2][full_width]: each row's dy, and then its x_hat */
    tensor_ref dweight;
    sample_params samples;

    tensor_ref sum, gate, dgate, bias, dbias;
    rms_dtype gate_rounding;
    rms_gate_order gate_order;
    rms_activation gate_activation;

    fast_divisor inner_axis, middle_axis; /* divide by outer[2] and by outer[1] */
    uint32_t prefetch_distance;           /* in forward: how many rows ahead to prefetch, or 0 */

    /* These are NULL unless the rows are too wide for the chip. Then sum_slices writes the sums,
     * finish_rows turns them into one direction's stats, and the main kernel reads those. Backward
     * through an activation has the stats of both directions. */
    slice_sums *sums;                          /* [groups][rows][slices] */
    row_stats *forward_stats, *backward_stats; /* [groups][rows] */

    double min_norm; /* the eps of a clamped L2 statistic, and else 0 */
    float factor;    /* 1 in a call that has none */
    rms_output_activation activation;
    rms_dtype bias_rounding, activation_rounding;
    bool exact_sum;
    float *bias_partials; /* is to dbias what `partials` is to dweight */

    /* For the kernels that take pixels. */
    uint32_t tile_rows, row_block_rows;
} norm_params;

typedef struct copy_side {
    char *data;
    int64_t strides[RMS_MAX_RANK]; /* in bytes */
    rms_dtype dtype;
} copy_side;

typedef struct copy_params {
    int32_t rank;
    int64_t count, shape[RMS_MAX_RANK];
    copy_side source, target;
    float fill_value; /* stands for every element of an f32 source that has no data */
} copy_params;

typedef union kernel_params {
    norm_params norm;
    copy_params copy;
} kernel_params;

#endif
