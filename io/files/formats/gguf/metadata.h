/* Reads the metadata of a GGUF header, which is a list of keys with typed values.
 *
 * The result is a JSON object that has every key. A number or a short string keeps its value. An
 * f32 becomes the shortest decimal that rounds to it, so a config's eps of 1e-05 comes back as
 * exactly that. Everything else is skipped and becomes null: arrays, long strings, and numbers that
 * JSON cannot hold. */
#ifndef IO_FILES_FORMATS_GGUF_METADATA_H
#define IO_FILES_FORMATS_GGUF_METADATA_H

#include <jansson.h>

#include "io/files/formats/gguf/cursor.h"

/* The caller owns the object, whether or not this succeeds. */
rms_status gguf_read_metadata(gguf_cursor *cursor, uint64_t key_count, json_t **metadata);

/* Reads an integer from `least` to `most`. If the key is missing, `value` stays as it is. */
rms_status gguf_metadata_integer(const json_t *metadata, const char *key, int64_t least,
                                 int64_t most, int64_t *value);

#endif
