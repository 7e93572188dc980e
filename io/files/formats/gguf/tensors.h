/* Reads the descriptions of the tensors, which end a GGUF header. */
#ifndef IO_FILES_FORMATS_GGUF_TENSORS_H
#define IO_FILES_FORMATS_GGUF_TENSORS_H

#include "io/files/file.h"
#include "io/files/formats/gguf/cursor.h"

/* Adds `count` tensors to the file, which must have reserved room for them, and checks that their
 * data lies within the cursor's input. `metadata` is that of the same header. */
rms_status gguf_read_tensors(gguf_cursor *cursor, const json_t *metadata, size_t count,
                             rms_file *file);

#endif
