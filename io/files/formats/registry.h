/* The list of formats. A file's content chooses the format for reading, and its extension chooses
 * the one for saving. Raw elements are not in the list, since nothing in a file identifies them. */
#ifndef IO_FILES_FORMATS_REGISTRY_H
#define IO_FILES_FORMATS_REGISTRY_H

#include "io/files/format.h"

/* Returns NULL if no format recognizes the file. */
const file_format *format_for_reading(const file_start *start);

rms_status format_for_saving(const char *path, const file_format **format);

#endif
