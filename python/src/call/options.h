// Converts an option's value between Python and rms_args, by its rms_option_type. A wrong value
// raises an exception that names the option, where nanobind's own would list a private signature.
#ifndef PYTHON_CALL_OPTIONS_H
#define PYTHON_CALL_OPTIONS_H

#include <rmsnorm/args.h>

#include "python/src/support/nanobind.h"

// Takes a name such as "bf16", or an array library's own dtype. None is RMS_DTYPE_NONE.
rms_dtype dtype_from_python(nb::handle value);

double option_from_python(int option, nb::handle value);

// rms_args can name x's first axis only by counting from the end. So a channel axis of 0 is not
// ready for the C library until this has been called, on a call that has its x.
void resolve_first_axis(rms_args &args);

// Returns the keywords that change the options `from` into the options `to`, in a call whose
// operands have these dtypes. The axis is left out, as is an option that needs a missing operand.
nb::dict changed_options(const double *from, const double *to, const rms_dtype *dtypes);

#endif
