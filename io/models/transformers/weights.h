/* Chooses the files that hold a folder's weights, as from_pretrained does. It takes the file or the
 * index that the config names, or else model.safetensors, or else model.safetensors.index.json. */
#ifndef IO_MODELS_TRANSFORMERS_WEIGHTS_H
#define IO_MODELS_TRANSFORMERS_WEIGHTS_H

#include "io/models/model.h"
#include "io/models/transformers/folder.h"

/* Adds those files to the model as its shards, and a layer for each norm in them. */
rms_status add_stored_norms(model_folder *folder, rms_model *model);

#endif
