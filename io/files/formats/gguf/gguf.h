/* GGUF, the format of llama.cpp, in versions 2 and 3. We only read it.
 *
 *   "GGUF" and the version    4 bytes each
 *   two counts                of the tensors and of the keys, 8 bytes each
 *   the metadata              a key and a typed value, for each key
 *   the descriptions          a name, a shape, a type and an offset, for each tensor
 *   the data                  from the next multiple of the alignment on
 *
 * A quantized tensor is listed with a problem, and does not keep the others from loading.
 *
 * A model may be split into parts, NAME-00001-of-00003.gguf and so on. Each part is a GGUF file,
 * and the first has the model's metadata. As in llama.cpp, the first part stands for the whole
 * model, so opening it lists the tensors of all. A later part lists only its own. If tensors of the
 * model are left out, for that reason or because a part is missing, the file's `incomplete` says
 * why. */
#ifndef IO_FILES_FORMATS_GGUF_GGUF_H
#define IO_FILES_FORMATS_GGUF_GGUF_H

#include "io/files/format.h"

#define GGUF_EXTENSION ".gguf"

extern const file_format gguf_format;

#endif
