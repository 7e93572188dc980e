/* A pointer that is declared as `SCOPED(T) *p` is released when it goes out of scope, so a function
 * may return early through TRY. To support another type T, define a function release_T like those
 * below. Jansson's `json_auto_t` works in the same way. */
#ifndef COMMON_SCOPED_H
#define COMMON_SCOPED_H

#include "common/private_api.h"

#define SCOPED(type) __attribute__((cleanup(release_##type))) type

/* For a string from rms_allocate. */
static inline void release_char(char **text) { rms_free(*text); }
static inline void release_rms_device(rms_device **device) { rms_device_release(*device); }
static inline void release_rms_tensor(rms_tensor **tensor) { rms_tensor_release(*tensor); }

#endif
