/* Decides what a stored norm computes, from the table and the folder's config. */
#ifndef IO_MODELS_TRANSFORMERS_CONVENTION_H
#define IO_MODELS_TRANSFORMERS_CONVENTION_H

#include "io/models/model.h"
#include "io/models/transformers/folder.h"

/* Gives a layer its convention, and the dtype that from_pretrained casts its weight to. Where that
 * cannot be done, the layer becomes unknown if the user can describe it with a few options, and is
 * refused if not. This fails only if memory runs out. */
rms_status find_convention(const model_folder *folder, model_layer *layer);

#endif
