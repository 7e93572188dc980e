#include "io/models/transformers/mlx.h"

#include <string.h>

#include "io/files/file.h"
#include "io/models/table/keys.h"
#include "io/support/json.h"
#include "io/support/text.h"

/* MLX writes its quantization settings under both `quantization` and `quantization_config`.
 * transformers uses the second key too, but always puts a quant_method there. */
bool mlx_wrote_config(const json_t *config) {
    if (value_at(config, "quantization.bits")) return true;
    return value_at(config, "quantization_config.bits") &&
           !value_at(config, "quantization_config.quant_method");
}

/* MLX stores a depthwise convolution as [channels, taps, 1], and PyTorch as [channels, 1, taps]. */
static bool is_mlx_convolution(const rms_file_entry *entry) {
    const rms_shape shape = entry->shape;
    return ends_with(entry->name, ".conv1d.weight") && shape.rank == 3 && shape.dims[1] > 1 &&
           shape.dims[2] == 1;
}

/* MLX stacks the experts of a layer in a module of this name. */
static bool is_mlx_expert_stack(const rms_file_entry *entry) {
    return strstr(entry->name, ".switch_mlp.") != NULL;
}

/* A tool that saves the tensors again may drop the metadata, so the tensors themselves count too.
 */
bool mlx_wrote_file(const rms_file *file) {
    for (size_t i = 0; i < rms_file_count(file); i++) {
        const rms_file_entry *entry = rms_file_at(file, i);
        if (is_mlx_convolution(entry) || is_mlx_expert_stack(entry)) return true;
    }
    return strcmp(string_member(file->metadata, "format", ""), "mlx") == 0;
}

/* MLX's own Gemma classes add the 1 as they compute, so their weights are stored unchanged. */
static bool is_gemma(const char *model_type) {
    static const char *const types[] = {"gemma",       "gemma2",    "gemma3",
                                        "gemma3_text", "paligemma", "recurrent_gemma"};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (strcmp(model_type, types[i]) == 0) return true;
    return false;
}

bool mlx_may_have_added_offset(const model_folder *folder, const rms_convention *convention) {
    return folder->is_from_mlx && convention->weight_offset != 0 &&
           !is_gemma(config_model_type(folder->config));
}

rms_status mlx_make_unknown(rms_layer *layer, double eps) {
    layer->unknown = format_text(
        "MLX converted this folder, and may have stored 1 + w in place of w, as mlx-lm does for "
        "Qwen3-Next and Qwen3.5; if it did, MLX's norm is --eps %g --weight-offset 0 --rounding "
        "before-weight",
        eps);
    return layer->unknown ? RMS_OK : RMS_ERROR_MEMORY;
}
