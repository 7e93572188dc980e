/* The safetensors format, which holds any number of tensors by name:
 *
 *   the header's length  8 bytes
 *   a JSON object        {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}
 *   the data             up to the end of the file; data_offsets count from its start
 *
 * The tensors must cover the data exactly, without gaps or overlaps. A tensor of a dtype that we
 * lack is listed with a problem, and does not keep the others from loading. In a file that we
 * write, every tensor is aligned to the size of its elements. */
#ifndef IO_FILES_FORMATS_SAFETENSORS_H
#define IO_FILES_FORMATS_SAFETENSORS_H

#include "io/files/format.h"

extern const file_format safetensors_format;

#endif
