/* The structs that kernels get in place of an rms_call or an rms_copy, whose pointers mean nothing
 * on a device. Buffers go beside these, as arguments of their own.
 *
 * The host's compiler and the device's both read this file, and must lay the structs out alike. So
 * every field is a long, or one of a pair of floats. Offsets and strides count elements. */
#ifndef OPENCL_KERNELS_PARAMS_H
#define OPENCL_KERNELS_PARAMS_H

/* The dtypes. ABSENT marks an operand that the call lacks, or a rounding that it does not want. */
enum { ABSENT, F32, BF16, F16 };

/* These repeat RMS_OUTER_RANK and RMS_MAX_RANK, since the device's compiler cannot read the SDK's
 * headers. */
enum { OUTER_RANK = 3, MAX_RANK = 8 };

typedef struct {
    long dtype, offset, strides[OUTER_RANK], element_stride;
} operand_layout;

/* How a sample's rows are cut into row blocks: see reductions.cl. */
typedef struct {
    long rows, per_sample;
    long first_reached, reached; /* those with rows in this call: all, unless it is a piece */
} row_blocks;

typedef struct {
    operand_layout x, weight, bias, gate;
    operand_layout residual, y, sum;                    /* forward */
    operand_layout dy, dsum, dx, dgate, dweight, dbias; /* backward */

    long outer[OUTER_RANK], samples, sample_rows, rows_before;
    long groups, width; /* the width of one group */

    row_blocks blocks;
    long dweight_partials,
        dbias_partials; /* where the partial rows start in the scratch's buffer */

    long sum_rounding, early_rounding, bias_rounding, gate_rounding,
        activation_rounding; /* dtypes */
    long gate_is_before, gate_is_silu, has_activation, accumulate;
    long mean_count; /* what a row's sums are divided by: the width, or 1 for an L2 statistic */
    long eps_clamps; /* eps is the least that x is divided by, and is not added */
    long eps_bits;   /* the bits of a double, since some devices lack f64 */
    float eps_in_f32, weight_offset;
    float factor, padding;
} norm_params;

typedef struct {
    long dtype, offset, strides[MAX_RANK];
} copy_side;

typedef struct {
    copy_side source, target;
    long rank, shape[MAX_RANK], count;
    float fill_value; /* stands for every element of a source that is ABSENT */
    float padding;
} copy_params;

#endif
