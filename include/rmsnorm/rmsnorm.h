/* The application API of librmsnorm. These rules hold wherever a comment does not say otherwise.
 *
 * Errors     A function that can fail returns an rms_status, and rms_last_error() names the cause.
 *            A refused call changes nothing, its output arguments included. Any such function may
 *            give RMS_ERROR_ARGUMENT (NULL is one), RMS_ERROR_MEMORY, and RMS_ERROR_DEVICE, after
 *            which an output's elements are unknown. The other functions need valid handles.
 * Ownership  A handle returned through a last `**` argument is yours to release, in any order:
 *            each object keeps alive what it needs. Releasing NULL does nothing. A pointer that is
 *            a return value is borrowed from the object. Arguments stay yours.
 * Threads    Many threads may use one object through const pointers at once. A call that takes it
 *            as non-const needs it to itself. Devices and release functions are safe everywhere.
 * Streams    A call with a `stream` queues its work there: a cudaStream_t for CUDA, NULL for the
 *            default. Other calls use the default stream and wait for it, so synchronize your own
 *            streams before them. Host backends ignore streams, and are done when they return.
 * Versions   A program keeps working with every later library. A struct that may grow starts with a
 *            `size` field, which its *_defaults function or you set to its sizeof. It grows only at
 *            its end, and a zero in a new field means the old behaviour. rms_convention and the
 *            reports of the checkers have no such field: the functions that take them are macros,
 *            which pass their size to a function named *_sized. */
#ifndef RMSNORM_RMSNORM_H
#define RMSNORM_RMSNORM_H

#include "device.h"
#include "dict.h"
#include "functions.h"
#include "module.h"
#include "norm.h"
#include "runtime.h"
#include "tensor.h"

#endif
