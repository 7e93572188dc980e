/* A folder may hold one norm under two spellings, such as model.norm and norm. from_pretrained
 * renames both to the same layer and keeps one of them. We cannot tell which, so we refuse both. */
#ifndef IO_MODELS_TRANSFORMERS_DUPLICATES_H
#define IO_MODELS_TRANSFORMERS_DUPLICATES_H

#include "io/models/model.h"
#include "io/models/transformers/folder.h"

/* Looks only at layers whose convention is known. This fails only if memory runs out. */
rms_status refuse_duplicate_layers(const model_folder *folder, rms_model *model);

#endif
