/* Reads the tensors of a call one row at a time, as doubles. The memory that this takes depends on
 * the width, and not on the number of rows. */
#ifndef CHECK_EXPLAIN_ROWS_H
#define CHECK_EXPLAIN_ROWS_H

#include "check/compare/reader.h"
#include "common/call.h"

/* The rows of one tensor that were fetched last, in the tensor's dtype. */
typedef struct cached_piece {
    void *elements;
    int64_t first, count; /* in elements */
} cached_piece;

typedef struct row_reader {
    const norm_call *call;
    int64_t width;
    tensor_source source;
    cached_piece pieces[RMS_ROLES];
    /* For each broadcast operand that the call has, the one row that all of x's rows share. */
    double *broadcast_rows[RMS_ROLES];
} row_reader;

/* One row of an engine's result, and of each input that the result depends on. */
typedef struct call_row {
    int64_t index;
    double *values[RMS_ROLES]; /* [width], or NULL. Those of a broadcast operand are the reader's */
    double *gate_sigmoid;      /* [width], or NULL. It is computed once, since exp is slow */
} call_row;

/* The reader must be zeroed before, and closed whether or not this succeeds. It borrows `call`. */
rms_status open_row_reader(row_reader *reader, const norm_call *call, int64_t width,
                           tensor_source source);
void close_row_reader(row_reader *reader);

/* `row` must be zeroed, or have been read before for the same result. Free it whether or not this
 * succeeds. */
rms_status read_row(row_reader *reader, rms_role result, int64_t index, call_row *row);
void free_row(call_row *row);

/* Whether a dtype can hold each of these values exactly. */
bool dtype_holds_all(rms_dtype dtype, const double *values, int64_t count);

#endif
