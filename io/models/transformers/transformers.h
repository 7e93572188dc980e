/* A model folder as the transformers library saves it: config.json, and safetensors files.
 *
 * Each norm is the one that from_pretrained in transformers 5.27 gives with no arguments. Where we
 * cannot be sure of that, the layer is unknown or refused, with the reason. "Folders" in
 * docs/reference/models.md lists the rules, and tests/io/interop checks them against
 * from_pretrained. */
#ifndef IO_MODELS_TRANSFORMERS_TRANSFORMERS_H
#define IO_MODELS_TRANSFORMERS_TRANSFORMERS_H

#include "io/models/format.h"

extern const model_format transformers_format;

#endif
