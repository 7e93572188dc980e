/* Inside an open model folder. */
#ifndef CORE_IO_FOLDER_H
#define CORE_IO_FOLDER_H

#include <rmsnorm/model.h>

#include "file.h"

#define WEIGHT_SUFFIX ".weight"
enum { MAX_LAYER_NAME = 512, MAX_SHARDS = 10000 };

typedef struct model_layer {
    rms_layer layer;   /* owns its name and both messages */
    rms_status status; /* of its problem */
} model_layer;

struct rms_model {
    char *folder;
    json_t *config;
    size_t shard_count, layer_count;
    char **shards;
    model_layer *layers;
};

/* --- families.c --- */

/* "" if the config names none. */
const char *config_model_type(const json_t *config);
/* The convention of the norm whose weight has this name. A failure says why it is not known. */
rms_status find_convention(const json_t *config, const char *name, rms_convention *convention);

#endif
