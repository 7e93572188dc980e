/* Inside an open model folder. The rules are those of from_pretrained in transformers 5.27. */
#ifndef IO_FOLDER_H
#define IO_FOLDER_H

#include <rmsnorm/model.h>

#include "../files/file.h"

#define WEIGHT_SUFFIX ".weight"
#define ADAPTER_CONFIG "adapter_config.json"
enum { MAX_LAYER_NAME = 512, MAX_SHARDS = 10000 };

typedef struct model_layer {
    rms_layer layer;   /* owns its name and both messages */
    rms_status status; /* of its problem */
} model_layer;

struct rms_model {
    char *folder;
    json_t *config;
    rms_dtype dtype; /* that the model is loaded in; RMS_DTYPE_NONE if unknown */
    size_t shard_count, layer_count;
    char **shards; /* with room for an adapter's file */
    model_layer *layers;
};

/* --- config.c --- */

bool folder_has(const rms_model *model, const char *name);
/* Whether a file's name, as a config or an index gives it, keeps within the folder. */
bool stays_inside(const char *name);
rms_status read_json_file(const rms_model *model, const char *name, size_t flags, json_t **object);
rms_status read_config(rms_model *model);
/* The string under `key`, if that is one. */
const char *string_or(const json_t *object, const char *key, const char *fallback);
/* "" if the config names none. */
const char *config_model_type(const json_t *config);

/* --- names.c --- */

bool is_norm_weight(const char *name);
/* Whether it is named as in the language model of a multimodal one. */
bool in_text_part(const char *name);
/* The name without the prefixes that differ between checkpoints of one model. */
const char *without_containers(const char *name);

/* --- model_dtype.c: each gives RMS_DTYPE_NONE where it cannot tell --- */

rms_dtype named_dtype(const json_t *name);
rms_dtype config_dtype(const json_t *config);
rms_dtype first_dtype(const rms_file *file);
/* What from_pretrained casts the norms of a known family to. */
rms_dtype norm_dtype(const rms_model *model);

/* --- shards.c: these fill in the shards, and each layer's name, path, dtype and shape --- */

rms_status read_single_file(rms_model *model, const char *name);
rms_status read_index(rms_model *model, const char *name);

/* --- families.c --- */

/* The convention of the norm whose weight has this name. A failure says why it is not known, and
 * is RMS_ERROR_NOT_FOUND if the model has no such norm. */
rms_status find_convention(const json_t *config, const char *name, rms_convention *convention);

/* --- refusals.c --- */

/* Makes the latest error, which has this status, the layer's problem, unless it has one. */
rms_status refuse_layer(model_layer *refused, rms_status problem);
/* Fails for a layer that is no plain RMSNorm, so that no convention gives its y. */
rms_status check_formula(const json_t *config, const char *name);
/* Fails where the config takes a norm away from its family's convention. */
rms_status check_overrides(const json_t *config, const char *name);
rms_status refuse_twins(rms_model *model);

/* --- adapter.c --- */

/* Refuses the layers that a PEFT adapter in the folder changes, or may. */
rms_status refuse_adapted(rms_model *model);

#endif
