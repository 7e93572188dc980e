/* Reads JSON from a file that cannot be trusted.
 *
 * Jansson does the parsing. Its tree can take a hundred times the bytes of the text, so the text is
 * measured first, and refused if it is beyond the limits in docs/reference/files.md. Python writes
 * NaN and Infinity into configs although JSON lacks them, so these are accepted and read as "". */
#ifndef IO_SUPPORT_JSON_H
#define IO_SUPPORT_JSON_H

#include <jansson.h>

#include "io/support/input_file.h"

enum { MAX_JSON_BYTES = 100000000 }; /* the limit that the safetensors library has */

/* Parses that range of the file, which must hold an object. `flags` are those of json_loadb. The
 * caller owns the result. */
rms_status read_json(const input_file *input, int64_t offset, int64_t bytes, size_t flags,
                     json_t **object);

/* Returns the string under `key`, or `fallback` if there is none. `object` may be NULL. */
const char *string_member(const json_t *object, const char *key, const char *fallback);

/* The error for a function of Jansson's that could not allocate. */
rms_status out_of_json_memory(void);

#endif
