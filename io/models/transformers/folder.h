/* Inside an open model folder. The rules are those of from_pretrained in transformers 5.27. */
#ifndef IO_FOLDER_H
#define IO_FOLDER_H

#include <rmsnorm/model.h>

#include "io/files/file.h"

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
    bool is_from_mlx;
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

bool is_norm_weight(const json_t *config, const char *name);
/* Whether it is named as the gated norms of other models are. */
bool is_named_as_gated(const char *name);
/* The name without the prefixes that differ between checkpoints of one model. */
const char *without_containers(const char *name);

/* --- model_dtype.c: each gives RMS_DTYPE_NONE where it cannot tell --- */

rms_dtype named_dtype(const json_t *name);
rms_dtype config_dtype(const json_t *config);
rms_dtype first_dtype(const rms_file *file);

/* --- shards.c: these fill in the shards, and each layer's name, path, dtype and shape --- */

rms_status read_single_file(rms_model *model, const char *name);
rms_status read_index(rms_model *model, const char *name);

/* --- describe.c --- */

/* Gives a layer its convention and dtype, or the reason that it has none. */
rms_status describe_layer(const rms_model *model, model_layer *described);

/* --- refusals.c --- */

/* Makes the latest error, which has this status, the layer's problem, unless it has one. */
rms_status refuse_layer(model_layer *refused, rms_status problem);
/* Fails where the config takes a norm away from its family's convention. */
rms_status check_overrides(const json_t *config, const char *name);
rms_status refuse_twins(rms_model *model);

/* --- mlx.c --- */

bool mlx_wrote_file(const rms_file *file);
bool mlx_wrote_config(const json_t *config);
bool mlx_may_have_added_offset(const rms_model *model, const rms_convention *convention);
/* Takes such a layer's convention away, and says which options give MLX's own norm. */
rms_status mlx_make_unknown(rms_layer *layer);

/* --- adapter.c --- */

/* Refuses the layers that a PEFT adapter in the folder changes, or may. */
rms_status refuse_adapted(rms_model *model);

#endif
