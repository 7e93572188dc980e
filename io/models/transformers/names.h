/* What the name of a tensor tells about it. A name is a path of modules and then a parameter, as in
 * model.layers.0.input_layernorm.weight. */
#ifndef IO_MODELS_TRANSFORMERS_NAMES_H
#define IO_MODELS_TRANSFORMERS_NAMES_H

#include <jansson.h>
#include <stdbool.h>

/* Whether to list a tensor as a norm. That is so if the table has it, or if it is the weight of a
 * module that is named like a norm. If so, the name has a dot, and fits MAX_LAYER_NAME_BYTES. */
bool is_norm_weight(const json_t *config, const char *name);

/* Whether a weight has one of the names that known models give their gated norms. */
bool is_named_like_gated_norm(const char *name);

/* Skips the wrappers at the start of a name, such as "model." and "language_model.". Checkpoints of
 * one model differ in these, by their class and their age. */
const char *without_wrappers(const char *name);

#endif
