/* Recognizes folders that MLX's converters wrote.
 *
 * They keep the config and most of the tensors' names, so they look like those of transformers. But
 * for some models that scale by 1 + w, they store 1 + w in place of w. mlx-lm 0.32 does so for
 * Qwen3-Next, Qwen3.5 and Step 3.5, and mlx-vlm 0.8 for more. The list has changed between
 * releases, and a folder does not say which release wrote it. So such a norm is unknown. */
#ifndef IO_MODELS_TRANSFORMERS_MLX_H
#define IO_MODELS_TRANSFORMERS_MLX_H

#include <rmsnorm/io.h>
#include <rmsnorm/model.h>

#include "io/models/transformers/folder.h"

/* Is appended to the message of a layer in such a folder, if its convention is unknown for another
 * reason. The user will read the offset from the layer's class, and that is the wrong one for a
 * weight that MLX has changed. */
#define MLX_OFFSET_ADVICE                                                                          \
    "; MLX converted this folder, so if the class scales by 1 + w, the stored weight may already " \
    "hold the 1, and then needs --weight-offset 0"

/* Either of these is enough to count a folder as MLX's. */
bool mlx_wrote_config(const json_t *config);
bool mlx_wrote_file(const rms_file *file);

/* Whether the stored weight of a norm with this convention may already hold its offset. */
bool mlx_may_have_added_offset(const model_folder *folder, const rms_convention *convention);

/* Makes such a layer unknown, and says which options give MLX's own norm. */
rms_status mlx_make_unknown(rms_layer *layer, double eps);

#endif
