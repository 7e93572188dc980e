/* Loads one norm of an open model as an RMSNorm module. Of all the model's data, it reads only that
 * norm's weight. */
#include <rmsnorm/io.h>
#include <rmsnorm/model.h>

#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"
#include "io/files/file.h"

static void release_rms_module(rms_module **module) { rms_module_release(*module); }

/* `convention_size` is the size of rms_convention in the headers that the caller was built with. */
static rms_status load_layer(const rms_layer *layer, const rms_convention *convention,
                             size_t convention_size, rms_device *device, rms_module **norm) {
    SCOPED(rms_file) *file = NULL;
    SCOPED(rms_tensor) *stored = NULL;
    SCOPED(rms_tensor) *weight = NULL;
    TRY(rms_file_open(layer->path, &file));
    TRY(rms_file_load(file, layer->name, device, layer->dtype, &stored));
    /* GGUF stores a grouped norm's weight with a row for each group. */
    if (!same_rows(rms_tensor_shape(stored), layer->shape))
        return FAIL(RMS_ERROR_IO, "%s has changed since the model was opened; open it again",
                    layer->path);
    TRY(rms_tensor_view(stored, layer->shape, NULL, 0, &weight));

    SCOPED(rms_module) *loaded = NULL;
    TRY(rms_norm_placeholder(device, rms_tensor_shape(weight), convention->eps, &loaded));
    TRY(rms_norm_set_convention_sized(convention_size, loaded, convention));
    TRY(rms_norm_set_weight(loaded, weight));
    *norm = loaded;
    loaded = NULL;
    return RMS_OK;
}

rms_status rms_model_load_sized(size_t size, const rms_model *model, const char *name,
                                const rms_convention *convention, rms_device *device,
                                rms_module **norm) {
    NOT_NULL(norm);
    const rms_layer *layer = NULL;
    TRY(rms_model_find(model, name, &layer));
    if (convention) return load_layer(layer, convention, size, device, norm);
    if (layer->unknown)
        return FAIL(RMS_ERROR_UNSUPPORTED,
                    "the convention of '%s' is not known: %s; pass an rms_convention with its eps, "
                    "weight_offset, rounding and output",
                    layer->name, layer->unknown);
    return load_layer(layer, &layer->convention, sizeof layer->convention, device, norm);
}
