/* Finds the norms in a model's safetensors files, which are called its shards.
 *
 * Both functions add the shards to the model, and a layer for each norm. A layer gets its weight's
 * stored dtype and shape, or is refused if that weight cannot serve. Its convention is still unset.
 * They also complete the folder's `dtype` and `is_from_mlx` from the shards' headers. */
#ifndef IO_MODELS_TRANSFORMERS_SHARDS_H
#define IO_MODELS_TRANSFORMERS_SHARDS_H

#include "io/models/model.h"
#include "io/models/transformers/folder.h"

/* For a model in one file. It fails if that file cannot be opened. */
rms_status add_norms_from_file(model_folder *folder, const char *file_name, rms_model *model);

/* For a model whose shards an index lists. If a shard cannot be opened, only the layers that the
 * index puts in it are refused. So a user may download just the shard that they need. */
rms_status add_norms_from_index(model_folder *folder, const char *index_name, rms_model *model);

#endif
