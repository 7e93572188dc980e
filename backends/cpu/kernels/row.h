/* How the kernels refer to rows in memory.
 *
 * Addresses are integers, because the kernels do arithmetic on those of absent operands, and
 * prefetch past the end of a tensor. Neither is allowed with a pointer. */
#ifndef CPU_KERNELS_ROW_H
#define CPU_KERNELS_ROW_H

#include "../operands.h"

/* One row of one operand. An absent operand has the dtype RMS_DTYPE_NONE. */
typedef struct row_view {
    uintptr_t address;
    rms_dtype dtype;
    bool paired;        /* it is loaded into paired vectors, and stored from them: see vec/vec.h */
    bool ties_are_rare; /* a hint for those stores */
} row_view;

INLINE bool is_present(row_view row) { return row.dtype != RMS_DTYPE_NONE; }

INLINE void *element_address(row_view row, int64_t i) {
    return (void *)(row.address + (uintptr_t)(i * rms_dtype_size(row.dtype)));
}

/* Evenly spaced rows of one operand. */
typedef struct strided_rows {
    uintptr_t first, stride; /* in bytes; a negative stride wraps around */
    rms_dtype dtype;
} strided_rows;

INLINE row_view nth_row(strided_rows rows, int64_t j) {
    return (row_view){.address = rows.first + (uintptr_t)j * rows.stride, .dtype = rows.dtype};
}

/* Where one row of the norm lies in each operand. The dtypes are kept apart, in a norm_format, so
 * that they can be constants. */
typedef struct norm_row {
    uintptr_t address[NORM_OPERANDS];
} norm_row;

INLINE row_view view_of(const norm_row *row, const norm_format *format, norm_operand operand) {
    /* An output is a product with a full f32 fraction, so one in 65536 is a tie. But a sum of two
     * bf16 values, or a product after early rounding, has few bits and often is one. */
    return (row_view){.address = row->address[operand],
                      .dtype = format->dtype[operand],
                      .paired = format->paired && format->dtype[operand] == RMS_BF16,
                      .ties_are_rare = operand == OUT && !format->early_rounding};
}

#endif
