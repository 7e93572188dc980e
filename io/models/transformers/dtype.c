#include "io/models/transformers/dtype.h"

#include <rmsnorm/runtime.h>
#include <string.h>

#include "io/models/table/keys.h"
#include "io/support/json.h"

/* The value is the name of an attribute of torch. It may also be an object that has such a name for
 * each submodel, and one under "" for the whole model. */
static rms_dtype parse_dtype(const json_t *value) {
    const char *name =
        json_is_object(value) ? string_member(value, "", "float32") : json_string_value(value);
    if (!name) return RMS_DTYPE_NONE;
    if (strcmp(name, "half") == 0) return RMS_F16;
    if (strcmp(name, "float") == 0) return RMS_F32;
    if (strcmp(name, "double") == 0) return RMS_F64;
    return rms_dtype_named(name);
}

static bool quantization_needs_bf16(const json_t *config) {
    const json_t *quantization = value_at(config, "quantization_config");
    if (!json_is_object(quantization))
        quantization = value_at(config, "text_config.quantization_config");
    const char *method = string_member(quantization, "quant_method", "");
    return strcmp(method, "fbgemm_fp8") == 0 || strcmp(method, "fp_quant") == 0;
}

rms_dtype dtype_from_config(const json_t *config) {
    if (quantization_needs_bf16(config)) return RMS_BF16;
    const rms_dtype dtype = parse_dtype(value_at(config, "dtype"));
    return dtype ? dtype : parse_dtype(value_at(config, "torch_dtype"));
}

rms_dtype dtype_from_index(const json_t *index) {
    return parse_dtype(value_at(index, "metadata.dtype"));
}

/* This is the dtype of the first floating-point tensor, in the order of their names. */
rms_dtype dtype_from_shard(const rms_file *shard) {
    for (size_t i = 0; i < rms_file_count(shard); i++) {
        const rms_file_entry *entry = rms_file_at(shard, i);
        if (!entry->problem) return entry->dtype;
    }
    return RMS_DTYPE_NONE;
}
