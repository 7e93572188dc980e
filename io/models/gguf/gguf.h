/* A model in a GGUF file, with its norms as llama.cpp computes them.
 *
 * llama.cpp has one formula for all families: it normalizes in f32 with the eps of the metadata,
 * and multiplies by the weight as it is stored. Where a family scales by 1 + w, the converter has
 * already added the 1. So every known norm has the "plain" convention. What differs is which
 * tensors are such norms at all, and architectures.h says that. */
#ifndef IO_MODELS_GGUF_GGUF_H
#define IO_MODELS_GGUF_GGUF_H

#include "io/models/format.h"

extern const model_format gguf_model_format;

#endif
