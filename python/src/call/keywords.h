// Reads a call's keywords. There are three kinds, and all come from the tables of <rmsnorm/args.h>:
//
//   an operand's name, such as `weight`    its array; None leaves out an optional operand
//   that name and `_dtype`                 the dtype of an output that has no array yet
//   an option's name, such as `eps`        its value
#ifndef PYTHON_CALL_KEYWORDS_H
#define PYTHON_CALL_KEYWORDS_H

#include "python/src/call/python_call.h"

// Takes the keywords as a vectorcall has them: a tuple of names, and an array of their values.
void read_keywords(python_call &call, nb::handle names, PyObject *const *values);
void read_keywords(python_call &call, const nb::kwargs &keywords);

// CPython passes at most 14 keywords directly, and builds a dict for more, which takes as long as
// normalizing a row. So a caller may pack its options by one call, and give them to another.
nb::bytes pack_options(nb::handle names, PyObject *const *values);
void unpack_options(python_call &call, nb::handle packed);

#endif
