/* Reads the tensors of a call one row at a time, as doubles. The memory that this takes depends on
 * the width, and not on the number of rows. */
#ifndef CHECK_EXPLAIN_ROWS_H
#define CHECK_EXPLAIN_ROWS_H

#include "check/compare/reader.h"
#include "check/explain/layout.h"

/* The rows of one tensor that were fetched last, in the tensor's dtype. They are either whole
 * images, or some pixels of one image. */
typedef struct cached_piece {
    void *elements;
    int64_t first_row;
    operand_layout layout; /* of `elements` */
} cached_piece;

/* Where the values of each role come from. */
typedef struct role_sources {
    tensor_source of[RMS_ROLES];
} role_sources;

typedef struct row_reader {
    const norm_call *call;
    role_sources sources;
    operand_layout layouts[RMS_ROLES];
    cached_piece pieces[RMS_ROLES];
    /* For each broadcast operand that is not modulated, the one row that all of x's rows share. */
    double *shared_rows[RMS_ROLES];
    double *spare_row; /* for the tests of a whole operand */
} row_reader;

/* One row of x, with the row that it uses of an engine's result and of each input that the result
 * depends on. */
typedef struct call_row {
    int64_t index;
    const double *values[RMS_ROLES]; /* [width], or NULL */
    double *own_values[RMS_ROLES];   /* the memory of those that are not the reader's shared rows */
    double *gate_sigmoid;            /* [width], or NULL. It is computed once, since exp is slow */
} call_row;

/* The reader must be zeroed before, and closed whether or not this succeeds. It borrows `call`. */
rms_status open_row_reader(row_reader *reader, const norm_call *call, const call_shape *shape,
                           const role_sources *sources);
void close_row_reader(row_reader *reader);

/* `row` must be zeroed, or have been read before for the same result. Free it whether or not this
 * succeeds. */
rms_status read_row(row_reader *reader, rms_role result, int64_t index, call_row *row);
void free_row(call_row *row);

/* Whether a dtype can hold each of these values exactly. */
bool dtype_holds_all(rms_dtype dtype, const double *values, int64_t count);

/* These test every element of an operand that the call has. */
rms_status dtype_holds_operand(row_reader *reader, rms_role role, rms_dtype dtype, bool *holds);
rms_status operand_is_all(row_reader *reader, rms_role role, double value, bool *is_all);

#endif
