/* Folders that MLX's converters wrote. They keep the config and most of the tensors' names, so
 * they look like those of transformers, but for some models they store 1 + w in place of w.
 *
 * mlx-lm 0.32 does so for Qwen3-Next, Qwen3.5 and Step 3.5, and mlx-vlm 0.8 for more. The list has
 * changed between releases, and a folder does not say which release wrote it. */
#include <string.h>

#include "io/models/table/table.h"

/* MLX's own Gemma classes add the 1 as they compute, so these weights are stored unchanged. */
static bool is_gemma(const char *model_type) {
    static const char *const types[] = {"gemma",       "gemma2",    "gemma3",
                                        "gemma3_text", "paligemma", "recurrent_gemma"};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (strcmp(model_type, types[i]) == 0) return true;
    return false;
}

/* MLX stores a depthwise convolution as [channels, taps, 1], and PyTorch as [channels, 1, taps]. */
static bool has_mlx_layout(const rms_file_entry *entry) {
    const rms_shape shape = entry->shape;
    return ends_with(entry->name, ".conv1d.weight") && shape.rank == 3 && shape.dims[1] > 1 &&
           shape.dims[2] == 1;
}

/* A tool that saves the tensors again may drop the metadata, so their layout counts too. */
bool mlx_wrote_file(const rms_file *file) {
    for (size_t i = 0; i < rms_file_count(file); i++) {
        const rms_file_entry *entry = rms_file_at(file, i);
        if (has_mlx_layout(entry) || strstr(entry->name, ".switch_mlp.")) return true;
    }
    return file->is_from_mlx;
}

/* MLX writes its settings under both keys. Those that transformers reads name their method. */
bool mlx_wrote_config(const json_t *config) {
    return value_at(config, "quantization.bits") ||
           (value_at(config, "quantization_config.bits") &&
            !value_at(config, "quantization_config.quant_method"));
}

bool mlx_may_have_added_offset(const rms_model *model, const rms_convention *convention) {
    return model->is_from_mlx && convention->weight_offset != 0 &&
           !is_gemma(config_model_type(model->config));
}

rms_status mlx_make_unknown(rms_layer *layer) {
    layer->unknown = format_text(
        "MLX converted this folder, and may have stored 1 + w in place of w, as mlx-lm does for "
        "Qwen3-Next and Qwen3.5; if it did, MLX's norm is --eps %g --weight-offset 0 --rounding "
        "before-weight",
        layer->convention.eps);
    layer->convention = (rms_convention){0};
    return layer->unknown ? RMS_OK : RMS_ERROR_MEMORY;
}
