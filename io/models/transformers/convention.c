/* A layer's convention and dtype, or the reason that it has none. */
#include <inttypes.h>
#include <string.h>

#include "io/models/table/table.h"

/* The user is then asked for a convention, which helps only if the layer is a plain RMSNorm. */
#define CHECK_THE_CLASS                                                                            \
    "check that its class is a plain RMSNorm, with no gate, groups or mean, since "

/* That class would give the wrong offset for a weight that MLX has changed. */
#define MLX_ADVICE                                                                                 \
    "; MLX converted this folder, so if the class scales by 1 + w, the stored weight may "         \
    "already hold the 1, and then needs --weight-offset 0"

static rms_status read_groups(const table_entry *entry, rms_shape shape, int64_t *groups) {
    const char *key;
    double number;
    int64_t width = 1;
    TRY(read_number(entry->config, entry->row->groups, &key, &number));
    for (int axis = 0; axis < shape.rank; axis++) width *= shape.dims[axis];
    *groups = number <= (double)width ? (int64_t)number : 0;
    if (*groups == 0 || (double)*groups != number || width % *groups != 0) {
        return rms_set_error(RMS_ERROR_FORMAT,
                             "%.*s in config.json is %g, but a width of %" PRId64
                             " cannot be cut into "
                             "that many equal groups",
                             (int)strcspn(key, " "), key, number, width);
    }
    return RMS_OK;
}

static rms_status follow_row(const table_entry *entry, rms_layer *layer) {
    const table_row *row = entry->row;
    if (row->unknown) return rms_set_error(RMS_ERROR_UNSUPPORTED, "%s", row->unknown);
    rms_convention convention = *rms_convention_named(row->convention);
    const char *key;
    TRY(read_number(entry->config, row->eps, &key, &convention.eps));
    if (row->groups) TRY(read_groups(entry, layer->shape, &convention.groups));
    convention.gating = row->gating;
    convention.gate_order = row->gate_order;
    convention.gate_activation = row->gate_activation;
    layer->convention = convention;
    return RMS_OK;
}

/* RMS_ERROR_NOT_FOUND if the model has the norm under another prefix. */
static rms_status explain_absence(const json_t *config, const table_entry *entry,
                                  const char *name) {
    const char *type = config_model_type(config), *bare = without_containers(name);
    if (!*type) return rms_set_error(RMS_ERROR_FORMAT, "config.json has no model_type");
    if (entry->new_type) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED, "model_type '%.100s' is not a known family",
                             entry->new_type);
    }
    if (entry->unmet) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED,
                             "it depends on %.*s in config.json, and is not known for that value",
                             (int)strcspn(entry->unmet, "="), entry->unmet);
    }
    if (look_up(config, bare).row) {
        return rms_set_error(RMS_ERROR_NOT_FOUND,
                             "from_pretrained skips it, since model_type '%s' has no prefix "
                             "'%.*s'; rename the tensors",
                             type, (int)(bare - name), name);
    }
    return rms_set_error(RMS_ERROR_UNSUPPORTED, "model_type '%s' has no known norm of that name",
                         type);
}

rms_status describe_layer(const rms_model *model, model_layer *described) {
    rms_layer *layer = &described->layer;
    if (layer->problem) return RMS_OK;
    const table_entry entry = look_up(model->config, layer->name);
    if (entry.row && entry.row->problem) {
        return refuse_layer(described, rms_set_error(RMS_ERROR_UNSUPPORTED,
                                                     "%s, so no convention gives its result",
                                                     entry.row->problem));
    }
    rms_dtype cast = model->dtype ? model->dtype : layer->dtype;
    /* "f16" is also the end of "bf16", but a model that spares bf16 spares f16 too. */
    if (entry.row && entry.row->f32_in && strstr(entry.row->f32_in, rms_dtype_name(cast)))
        cast = RMS_F32;

    rms_status status = check_overrides(model->config, layer->name);
    const bool is_measured = status == RMS_OK && entry.row;
    if (status == RMS_OK)
        status = entry.row ? follow_row(&entry, layer)
                           : explain_absence(model->config, &entry, layer->name);
    if (status == RMS_OK && mlx_may_have_added_offset(model, &layer->convention))
        return mlx_make_unknown(layer);
    if (status == RMS_OK) {
        layer->dtype = cast;
        return RMS_OK;
    }
    if (status == RMS_ERROR_NOT_FOUND || (is_measured && entry.is_special))
        return refuse_layer(described, status);
    if (entry.is_special || (!entry.row && is_named_as_gated(layer->name))) {
        return refuse_layer(
            described, rms_set_error(status,
                                     "%s; it may have a gate, groups or a mean, so give --weight "
                                     "FILE:NAME in place of --model, with the options of its class",
                                     rms_last_error()));
    }

    /* Some classes keep their norms in f32, so the caller chooses an unknown one's cast. */
    char advice[128] = "";
    if (cast != layer->dtype) {
        (void)snprintf(advice, sizeof advice,
                       "; most classes also cast its %s weight to the model's dtype, as "
                       "--weight-dtype %s does",
                       rms_dtype_name(layer->dtype), rms_dtype_name(cast));
    }
    layer->unknown = format_text("%s%s%s", is_measured ? "" : CHECK_THE_CLASS, rms_last_error(),
                                 model->is_from_mlx ? MLX_ADVICE : advice);
    return layer->unknown ? RMS_OK : RMS_ERROR_MEMORY;
}
