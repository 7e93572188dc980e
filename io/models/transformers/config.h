/* Finds and reads a folder's config. That is config.json, unless its key configuration_files lists
 * a config.VERSION.json that is meant for our version of transformers. */
#ifndef IO_MODELS_TRANSFORMERS_CONFIG_H
#define IO_MODELS_TRANSFORMERS_CONFIG_H

#include "io/models/transformers/folder.h"

/* Sets folder->config. */
rms_status read_config(model_folder *folder);

#endif
