/* Says what a file is when it is not what we read. People often give a Git LFS pointer, a pickle or
 * a zip archive in place of a tensor file, and the message should name that. */
#ifndef IO_FILES_FORMATS_UNRECOGNIZED_H
#define IO_FILES_FORMATS_UNRECOGNIZED_H

#include "io/support/input_file.h"

/* Fails with RMS_ERROR_FORMAT if the file is in one of those other formats. A safetensors file
 * starts with a length, which may spell any magic number, so rule that out first. */
rms_status refuse_foreign_format(const file_start *start);

/* Always fails with RMS_ERROR_FORMAT. `size` is that of the whole file. */
rms_status explain_unrecognized_file(const file_start *start, int64_t size);

#endif
