/* An open model: its type, its files of weights, and a layer for each norm.
 *
 * A format's reader fills these in, and nothing after that depends on the format. A model holds no
 * weight and keeps no file open. Each layer ends up in one of three states:
 *
 *   known    it has a convention, and loads as the model computes it
 *   unknown  it loads only with a convention from the caller, and `unknown` says why
 *   refused  it does not load at all, and `problem` says why
 *
 * A convention is never guessed. What is wrong with one layer does not keep the others from
 * loading. */
#ifndef IO_MODELS_MODEL_H
#define IO_MODELS_MODEL_H

#include <rmsnorm/model.h>

#define WEIGHT_SUFFIX ".weight"
#define BIAS_SUFFIX ".bias"

/* For a layer whose formula is not known. The first starts the reason why it is unknown. The second
 * ends the problem of one that no convention may describe. */
#define CHECK_THAT_IT_IS_PLAIN                                                                     \
    "check that it is a plain RMSNorm, with no gate, groups or mean, since "
#define MAY_NOT_BE_PLAIN_ADVICE                                                                    \
    "it may have a gate, groups or a mean, so give --weight FILE:NAME in place of --model, with "  \
    "the options that describe it"

/* The size of the longest name of a layer, with its terminator. A tensor with a longer name is not
 * taken for a norm. */
enum { MAX_LAYER_NAME_BYTES = 512 };

typedef struct model_layer {
    rms_layer layer;           /* owns its name, problem and unknown; its path is a shard's */
    rms_status problem_status; /* what finding the layer returns; RMS_OK unless it is refused */
} model_layer;

struct rms_model {
    char *path;
    char *type;
    char **shards; /* the path of each file of weights */
    size_t shard_count, shard_capacity;
    model_layer *layers;
    size_t layer_count, layer_capacity;
};

/* For SCOPED(rms_model). */
static inline void release_rms_model(rms_model **model) { rms_model_release(*model); }

/* Adds the file FOLDER/NAME, or NAME if the folder is NULL. Returns its path, which lasts as long
 * as the model. On failure this returns NULL, and has set the error message. */
const char *model_add_shard(rms_model *model, const char *folder, const char *name);

/* Adds a layer that has only a copy of the name, and the path of its shard. Adding moves the
 * earlier layers. On failure this returns NULL, and has set the error message. */
model_layer *model_add_layer(rms_model *model, const char *name, const char *shard);

/* Refuses a layer, with the thread's latest error as its problem. `status` is that error's. A layer
 * that is refused already keeps its first problem. This fails only if memory runs out. */
rms_status refuse_layer(model_layer *refused, rms_status status);

/* Makes the model ready for users, once the reader has added every layer. */
void model_finish(rms_model *model);

#endif
