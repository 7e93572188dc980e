/* The dtype that from_pretrained casts a model to, whatever its files hold. It asks the config,
 * then the index of the shards, and then the first shard, and takes the first answer. Each function
 * here is one of those steps, and returns RMS_DTYPE_NONE if it has no answer. */
#ifndef IO_MODELS_TRANSFORMERS_DTYPE_H
#define IO_MODELS_TRANSFORMERS_DTYPE_H

#include <jansson.h>
#include <rmsnorm/io.h>

rms_dtype dtype_from_config(const json_t *config);
rms_dtype dtype_from_index(const json_t *index);
rms_dtype dtype_from_shard(const rms_file *shard);

#endif
