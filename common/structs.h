/* Exchanging public structs with a caller that was built against other headers than ours.
 *
 * A struct grows only at its end, and a zero in a new field means the old behaviour. So a shorter
 * struct is read as if the rest were zeros, and a longer one is accepted only if all of its extra
 * bytes are zero. */
#ifndef COMMON_STRUCTS_H
#define COMMON_STRUCTS_H

#include <string.h>

#include "common/status.h"

RMS_BEGIN_DECLS

/* The size of a struct up to and including one of its fields. */
#define END_OF(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

/* Copies the caller's struct into `current`, which is this version's. `first_size` is the size that
 * the struct had when it was introduced, and `type` is its name for error messages. A struct that
 * uses a field of a later version is RMS_ERROR_UNSUPPORTED. */
RMS_EXPORT rms_status rms_struct_read(const char *type, size_t first_size, const void *given,
                                      size_t given_size, void *current, size_t current_size);

/* For a struct with a `size` field. If `given` has another size than this version's, this copies it
 * into the variable `copy` and points `given` there. On failure it returns from the calling
 * function. `last_field` is the field that ended the struct when it was introduced. */
#define READ_STRUCT(type, last_field, given, copy)                                                 \
    do {                                                                                           \
        NOT_NULL(given);                                                                           \
        if ((given)->size == sizeof(type)) break;                                                  \
        TRY(rms_struct_read(#type, END_OF(type, last_field), given, (given)->size, &(copy),        \
                            sizeof(type)));                                                        \
        (given) = &(copy);                                                                         \
    } while (0)

/* The `reserved` bytes stand where a struct's last padding would, since that could hold anything. A
 * caller that sets one was built against a later version. */
#define USES_RESERVED(given)                                                                       \
    (memcmp((given)->reserved, (const uint8_t[sizeof(given)->reserved]){0},                        \
            sizeof(given)->reserved) != 0)

/* Copies a result into the caller's struct, and zeroes any fields that this version lacks. */
static inline void write_struct(void *theirs, size_t their_size, const void *ours,
                                size_t our_size) {
    if (their_size > our_size) memset((char *)theirs + our_size, 0, their_size - our_size);
    memcpy(theirs, ours, their_size < our_size ? their_size : our_size);
}

RMS_END_DECLS

#endif
