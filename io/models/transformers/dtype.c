/* The dtype that from_pretrained casts a model to, whatever its files hold. */
#include <string.h>

#include "io/models/transformers/folder.h"

rms_dtype named_dtype(const json_t *name) {
    /* An object has a dtype for each part of the model. Only "", the whole, counts. */
    const char *text =
        json_is_object(name) ? string_or(name, "", "float32") : json_string_value(name);
    if (!text) return RMS_DTYPE_NONE;
    if (strcmp(text, "float") == 0) return RMS_F32;
    if (strcmp(text, "half") == 0) return RMS_F16;
    return strcmp(text, "double") == 0 ? RMS_F64 : rms_dtype_named(text);
}

rms_dtype config_dtype(const json_t *config) {
    const json_t *quantization = json_object_get(config, "quantization_config");
    if (!json_is_object(quantization)) {
        quantization =
            json_object_get(json_object_get(config, "text_config"), "quantization_config");
    }
    /* These two methods run only in bf16. */
    const char *method = string_or(quantization, "quant_method", "");
    if (strcmp(method, "fbgemm_fp8") == 0 || strcmp(method, "fp_quant") == 0) return RMS_BF16;
    const rms_dtype dtype = named_dtype(json_object_get(config, "dtype"));
    return dtype ? dtype : named_dtype(json_object_get(config, "torch_dtype"));
}

/* The dtype of the first floating-point tensor. A file's entries are sorted by name. */
rms_dtype first_dtype(const rms_file *file) {
    for (size_t i = 0; i < rms_file_count(file); i++) {
        if (!rms_file_at(file, i)->problem) return rms_file_at(file, i)->dtype;
    }
    return RMS_DTYPE_NONE;
}
