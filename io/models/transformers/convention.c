#include "io/models/transformers/convention.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/status.h"
#include "io/models/table/keys.h"
#include "io/models/table/search.h"
#include "io/models/transformers/mlx.h"
#include "io/models/transformers/names.h"
#include "io/support/text.h"

/* --- Whether the table holds for a layer --- */

/* Every Phi-3 folder ships its own code, which transformers has since taken in. */
static bool is_stock_phi3_class(const json_t *class_path) {
    const char *name = json_is_string(class_path) ? json_string_value(class_path) : "";
    return ends_with(name, "configuration_phi3.Phi3Config") ||
           strstr(name, "modeling_phi3.Phi3For");
}

/* An auto_map says which class in the folder replaces each Auto class of transformers. Those of a
 * tokenizer or a processor cannot change a norm. */
static bool has_custom_model_code(const json_t *config) {
    const char *auto_class;
    json_t *class_path;
    json_t *auto_map = json_object_get(config, "auto_map");
    json_object_foreach(auto_map, auto_class, class_path) {
        const bool builds_model =
            starts_with(auto_class, "AutoModel") || strcmp(auto_class, "AutoConfig") == 0;
        if (builds_model && !is_stock_phi3_class(class_path)) return true;
    }
    return false;
}

/* The table describes the classes in transformers. This fails if the layer's class may come from
 * somewhere else. */
static rms_status require_stock_class(const json_t *config, const char *name) {
    if (has_custom_model_code(config) || has_custom_model_code(value_at(config, "text_config")))
        return FAIL(RMS_ERROR_UNSUPPORTED, "auto_map in the config names the model's own code "
                                           "(remove that key for the class in transformers)");
    if (ends_with(name, "_proj.rms_norm.weight"))
        return FAIL(RMS_ERROR_UNSUPPORTED, "BitNet quantization adds it, as a Llama norm with the "
                                           "rms_norm_eps of quantization_config");
    return RMS_OK;
}

/* --- A layer that has a row --- */

static rms_status read_groups(const table_match *match, rms_shape shape, int64_t *groups) {
    config_number number;
    TRY(read_number(match->config, match->row->groups, &number));
    int64_t width = 1;
    for (int axis = 0; axis < shape.rank; axis++) width *= shape.dims[axis];

    /* The range is checked first, so that the conversion to an integer cannot overflow. */
    if (number.value >= 1 && number.value <= (double)width) {
        *groups = (int64_t)number.value;
        if ((double)*groups == number.value && width % *groups == 0) return RMS_OK;
    }
    return FAIL(RMS_ERROR_FORMAT,
                "%.*s in config.json is %g, but a width of %" PRId64
                " cannot be cut into that many equal groups",
                path_length(number.path), number.path, number.value, width);
}

static rms_status read_convention(const table_match *match, rms_shape shape,
                                  rms_convention *convention) {
    const table_row *row = match->row;
    if (row->unknown) return FAIL(RMS_ERROR_UNSUPPORTED, "%s", row->unknown);
    config_number eps;
    TRY(read_number(match->config, row->eps, &eps));

    *convention = *rms_convention_named(row->convention);
    convention->eps = eps.value;
    convention->gating = row->gating;
    convention->gate_order = row->gate_order;
    convention->gate_activation = row->gate_activation;
    return row->groups ? read_groups(match, shape, &convention->groups) : RMS_OK;
}

/* The dtype that from_pretrained casts a layer's weight to. `row` may be NULL. */
static rms_dtype loaded_dtype(const model_folder *folder, const table_row *row,
                              const rms_layer *layer) {
    const rms_dtype dtype = folder->dtype ? folder->dtype : layer->dtype;
    /* strstr also finds "f16" in "bf16". That is harmless, since a model that keeps a weight out of
     * bf16 keeps it out of f16 too. */
    const bool stays_f32 = row && row->f32_in && strstr(row->f32_in, rms_dtype_name(dtype));
    return stays_f32 ? RMS_F32 : dtype;
}

/* --- A layer that gets no convention ---
 *
 * In each function here that takes a `status`, the thread's latest error says why. */

static rms_status make_unknown(const model_folder *folder, const table_match *match,
                               bool is_surely_plain, rms_layer *layer) {
    /* The user is now asked for a convention, which helps only if the layer is a plain RMSNorm. */
    const char *warning = is_surely_plain ? "" : CHECK_THAT_IT_IS_PLAIN;

    /* The weight keeps its stored dtype, because some classes keep their norms in f32. */
    const rms_dtype model_dtype = loaded_dtype(folder, match->row, layer);
    char dtype_advice[128] = "";
    if (model_dtype != layer->dtype)
        (void)snprintf(dtype_advice, sizeof dtype_advice,
                       "; most classes also cast its %s weight to the model's dtype, as "
                       "--weight-dtype %s does",
                       rms_dtype_name(layer->dtype), rms_dtype_name(model_dtype));

    layer->unknown = format_text("%s%s%s", warning, rms_last_error(),
                                 folder->is_from_mlx ? MLX_OFFSET_ADVICE : dtype_advice);
    return layer->unknown ? RMS_OK : RMS_ERROR_MEMORY;
}

/* For a layer whose row we know, but whose eps or groups we do not. */
static rms_status handle_unreadable_row(const model_folder *folder, const table_match *match,
                                        rms_status status, model_layer *layer) {
    if (match->may_not_be_plain) return refuse_layer(layer, status);
    return make_unknown(folder, match, true, &layer->layer);
}

/* For a layer whose class the table does not describe. */
static rms_status handle_unknown_class(const model_folder *folder, const table_match *match,
                                       rms_status status, model_layer *layer) {
    const bool may_be_gated = !match->row && is_named_like_gated_norm(layer->layer.name);
    if (!match->may_not_be_plain && !may_be_gated)
        return make_unknown(folder, match, false, &layer->layer);
    return refuse_layer(layer, FAIL(status, "%s; " MAY_NOT_BE_PLAIN_ADVICE, rms_last_error()));
}

/* Sets an error that says why no row applies, and returns its status. RMS_ERROR_NOT_FOUND means
 * that from_pretrained would not load a tensor of this name at all. */
static rms_status explain_missing_row(const json_t *config, const table_match *match,
                                      const char *name) {
    const char *type = config_model_type(config);
    if (!*type) return FAIL(RMS_ERROR_FORMAT, "config.json has no model_type");
    if (match->unknown_type)
        return FAIL(RMS_ERROR_UNSUPPORTED, "model_type '%.100s' is not a known family",
                    match->unknown_type);
    if (match->unmet_condition)
        return FAIL(RMS_ERROR_UNSUPPORTED,
                    "it depends on %.*s in config.json, and is not known for that value",
                    path_length(match->unmet_condition), match->unmet_condition);

    const char *unwrapped = without_wrappers(name);
    if (table_search(config, unwrapped).row)
        return FAIL(RMS_ERROR_NOT_FOUND,
                    "from_pretrained skips it, since model_type '%s' has no prefix '%.*s'; rename "
                    "the tensors",
                    type, (int)(unwrapped - name), name);
    return FAIL(RMS_ERROR_UNSUPPORTED, "model_type '%s' has no known norm of that name", type);
}

/* --- The decision --- */

rms_status find_convention(const model_folder *folder, model_layer *layer) {
    if (layer->layer.problem) return RMS_OK;
    const char *name = layer->layer.name;
    const table_match match = table_search(folder->config, name);
    if (match.row && match.row->problem)
        return refuse_layer(layer,
                            FAIL(RMS_ERROR_UNSUPPORTED, "%s, so no convention gives its result",
                                 match.row->problem));

    rms_status status = require_stock_class(folder->config, name);
    if (status != RMS_OK) return handle_unknown_class(folder, &match, status, layer);

    if (!match.row) {
        status = explain_missing_row(folder->config, &match, name);
        if (status == RMS_ERROR_NOT_FOUND) return refuse_layer(layer, status);
        return handle_unknown_class(folder, &match, status, layer);
    }

    rms_convention convention;
    status = read_convention(&match, layer->layer.shape, &convention);
    if (status != RMS_OK) return handle_unreadable_row(folder, &match, status, layer);
    if (mlx_may_have_added_offset(folder, &convention))
        return mlx_make_unknown(&layer->layer, convention.eps);

    layer->layer.convention = convention;
    layer->layer.dtype = loaded_dtype(folder, match.row, &layer->layer);
    return RMS_OK;
}
