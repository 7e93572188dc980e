/* What the host tells a kernel. Both compilers read this, so every field has 8 bytes, or comes in a
 * pair of 4. Offsets and strides count elements. */
#ifndef OPENCL_JOB_H
#define OPENCL_JOB_H

enum { ABSENT, F32, BF16, F16 };

/* A kernel's buffers. Forward and backward share the places of those that only one of them has. */
enum { X, WEIGHT, GATE, RESIDUAL, Y, SUM, DSUM, DWEIGHT, OPERANDS };
enum { DY = RESIDUAL, DX = Y, DGATE = SUM };

typedef struct {
    long dtype, offset, strides[3];
} operand;

typedef struct {
    operand of[OPERANDS];
    long outer[3], rows;
    long width, groups;      /* the width is one group's */
    long block_rows, blocks; /* a work-group takes one block of rows, of one group, at a time */
    long partials;           /* where dweight's partial rows start in the scratch */
    long early_rounding, gate_rounding, gates_before, is_silu, accumulates;
    long eps_bits, inverse_width_bits; /* doubles, which a device without f64 cannot name */
    float eps, weight_offset;
} norm_job;

typedef struct {
    long dtype, offset, strides[8];
} strided;

typedef struct {
    strided source, target; /* with no source, the target gets `value` */
    long rank, shape[8], count;
    float value, unused;
} copy_job;

#endif
