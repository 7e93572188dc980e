#include "io/models/transformers/transformers.h"

#include "common/scoped.h"
#include "common/status.h"
#include "io/models/table/keys.h"
#include "io/models/transformers/adapter.h"
#include "io/models/transformers/config.h"
#include "io/models/transformers/convention.h"
#include "io/models/transformers/dtype.h"
#include "io/models/transformers/duplicates.h"
#include "io/models/transformers/folder.h"
#include "io/models/transformers/mlx.h"
#include "io/models/transformers/weights.h"
#include "io/support/text.h"

/* Any folder counts, so that one which holds no model gets a message that says what it lacks. */
static bool is_any_folder(const char *path, bool is_folder) {
    (void)path;
    return is_folder;
}

static rms_status read_folder(rms_model *model) {
    SCOPED(model_folder) folder = {.path = model->path};
    TRY(read_config(&folder));
    folder.dtype = dtype_from_config(folder.config);
    folder.is_from_mlx = mlx_wrote_config(folder.config);
    model->type = format_text("%s", config_model_type(folder.config));
    if (!model->type) return RMS_ERROR_MEMORY;

    TRY(add_stored_norms(&folder, model));
    for (size_t i = 0; i < model->layer_count; i++)
        TRY(find_convention(&folder, &model->layers[i]));
    TRY(refuse_duplicate_layers(&folder, model));
    return refuse_adapted_layers(&folder, model);
}

const model_format transformers_format = {.recognizes = is_any_folder, .read = read_folder};
