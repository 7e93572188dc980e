/* A raw file holds little-endian, row-major elements and no header, so the caller has to say what
 * they are. The file's size is the only check on that. */
#ifndef IO_FILES_FORMATS_RAW_H
#define IO_FILES_FORMATS_RAW_H

#include "io/files/file.h"

/* Adds the file's one tensor, which has no name. It has the given shape or, as a weight does, only
 * the last dimensions of that. If neither fits the file's size, this gives RMS_ERROR_FORMAT. */
rms_status raw_add_tensor(rms_file *file, rms_dtype dtype, rms_shape shape);

#endif
