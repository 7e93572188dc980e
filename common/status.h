/* How our C code reports and passes on failures. A function that can fail returns an rms_status,
 * and has set the thread's error message by then. */
#ifndef COMMON_STATUS_H
#define COMMON_STATUS_H

#include <rmsnorm/runtime.h>

/* Sets the error message, and evaluates to the status. Unlike a plain call of rms_set_error, it
 * lets the compiler and the static analyzer see that the result is a failure. */
#define FAIL(status, ...) (rms_set_error(status, __VA_ARGS__), status)

/* If the call fails, returns its status from the calling function. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const rms_status tried = (call);                                                           \
        if (tried != RMS_OK) return tried;                                                         \
    } while (0)

/* If the pointer is NULL, returns an error that names it from the calling function. */
#define NOT_NULL(pointer)                                                                          \
    do {                                                                                           \
        if (!(pointer)) return FAIL(RMS_ERROR_ARGUMENT, "%s: %s is NULL", __func__, #pointer);     \
    } while (0)

#endif
