#include "io/models/gguf/gguf.h"

#include <stdio.h>
#include <string.h>

#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"
#include "io/files/formats/gguf/gguf.h"
#include "io/models/gguf/architectures.h"
#include "io/support/json.h"
#include "io/support/text.h"

/* The name counts too, so that a Git LFS pointer or a damaged file gets the reader's message. */
static bool is_gguf_file(const char *path, bool is_folder) {
    (void)is_folder;
    if (ends_with(path, GGUF_EXTENSION)) return true;
    SCOPED(input_file) input = {.fd = -1};
    file_start start;
    return input_open(path, &input) == RMS_OK && input_read_start(&input, &start) == RMS_OK &&
           gguf_format.recognizes(&start);
}

/* --- A norm's name --- */

/* A tensor's name without its final ".weight", which a few architectures leave out. */
typedef struct module_name {
    char text[MAX_LAYER_NAME_BYTES];
} module_name;

static module_name module_of(const char *tensor) {
    module_name module;
    const size_t suffix = ends_with(tensor, WEIGHT_SUFFIX) ? strlen(WEIGHT_SUFFIX) : 0;
    (void)snprintf(module.text, sizeof module.text, "%.*s", (int)(strlen(tensor) - suffix), tensor);
    return module;
}

/* Examples are blk.0.attn_norm and, in the vision tower of a multimodal model, v.blk.0.ln1. */
static bool is_named_like_norm(const char *module) {
    const char *dot = strrchr(module, '.');
    const char *last = dot ? dot + 1 : module;
    return contains_in_any_case(last, "norm") || starts_with(last, "ln") || ends_with(last, "_ln");
}

static bool has_bias(const rms_file *file, const char *module) {
    char bias[sizeof(module_name) + sizeof BIAS_SUFFIX];
    (void)snprintf(bias, sizeof bias, "%s" BIAS_SUFFIX, module);
    return rms_file_find(file, bias) != NULL;
}

/* --- A norm's convention ---
 *
 * A failure in this part is the layer's, and not the model's. */

static rms_status read_eps(const rms_file *file, const char *architecture, const gguf_norms *row,
                           double *eps) {
    char key[160];
    (void)snprintf(key, sizeof key, "%.100s.attention.layer_norm_rms_epsilon", architecture);
    if (row->may_use_layer_norm_eps && !json_object_get(file->metadata, key))
        (void)snprintf(key, sizeof key, "%.100s.attention.layer_norm_epsilon", architecture);
    const json_t *value = json_object_get(file->metadata, key);
    if (!value) return FAIL(RMS_ERROR_FORMAT, "the metadata has no %s", key);
    *eps = json_real_value(value);
    if (json_is_real(value) && *eps >= 0) return RMS_OK;
    return FAIL(RMS_ERROR_FORMAT, "%s in the metadata is not a finite float of 0 or more", key);
}

/* Fails unless the tensor is the weight of an RMSNorm, or at least may be. `row` may be NULL. */
static rms_status require_rms_norm(const rms_file *file, const rms_file_entry *entry,
                                   const gguf_norms *row) {
    if (has_bias(file, module_of(entry->name).text))
        return FAIL(RMS_ERROR_UNSUPPORTED, "it has a bias, so it is not a plain RMSNorm");
    if (row && row->is_layer_norm)
        return FAIL(RMS_ERROR_UNSUPPORTED, "it is a LayerNorm, so no convention gives its result");
    if (entry->problem) return FAIL(RMS_ERROR_UNSUPPORTED, "it %s", entry->problem);
    return RMS_OK;
}

/* Sets an error that says why no row applies, and returns its status. */
static rms_status explain_missing_row(const char *architecture) {
    if (!*architecture) return FAIL(RMS_ERROR_FORMAT, "the metadata has no general.architecture");
    if (!gguf_find_norms(architecture, NULL))
        return FAIL(RMS_ERROR_UNSUPPORTED, "the GGUF architecture '%.100s' is not known",
                    architecture);
    return FAIL(RMS_ERROR_UNSUPPORTED, "the GGUF architecture '%s' has no known norm of that name",
                architecture);
}

/* Sets the layer's convention, and the shape of the rows that it normalizes. */
static rms_status follow_row(const rms_file *file, const char *architecture, const gguf_norms *row,
                             rms_layer *layer) {
    rms_convention convention = *rms_convention_named("plain");
    TRY(read_eps(file, architecture, row, &convention.eps));
    convention.gating = row->gating;
    convention.gate_order = row->gate_order;
    convention.gate_activation = row->gate_activation;

    /* llama-quantize drops the first dimension if there is only one group. */
    const rms_shape stored = layer->shape;
    if (row->has_groups && stored.rank == 2 && stored.dims[0] > 0) {
        convention.groups = stored.dims[0];
        layer->shape = RMS_SHAPE(stored.dims[0] * stored.dims[1]);
    }
    if (layer->shape.rank != 1)
        return FAIL(RMS_ERROR_FORMAT, "its shape is %s, where llama.cpp has a vector",
                    SHAPE_TEXT(stored));
    layer->convention = convention;
    return RMS_OK;
}

/* For a layer that gets no convention. The thread's latest error says why, and has this status. */
static rms_status leave_without_convention(const gguf_norms *row, rms_status status,
                                           model_layer *layer) {
    /* The user is asked for a convention, which helps only if the layer is a plain RMSNorm. */
    const bool may_be_gated =
        row ? row->gating != RMS_GATE_NONE : strstr(layer->layer.name, "ssm_norm") != NULL;
    if (may_be_gated || layer->layer.shape.rank != 1)
        return refuse_layer(layer, FAIL(status, "%s; " MAY_NOT_BE_PLAIN_ADVICE, rms_last_error()));
    layer->layer.unknown = format_text("%s%s; if its family scales by 1 + w, a GGUF file usually "
                                       "stores that sum, so the offset is 0",
                                       row ? "" : CHECK_THAT_IT_IS_PLAIN, rms_last_error());
    return layer->layer.unknown ? RMS_OK : RMS_ERROR_MEMORY;
}

/* --- The model --- */

/* The first shard is the file itself, and its other parts follow in their order. */
static const char *shard_of(const rms_model *model, const rms_file *file,
                            const stored_tensor *tensor) {
    return model->shards[tensor->part ? 1 + (tensor->part - file->other_parts) : 0];
}

static rms_status add_if_norm(const rms_file *file, const stored_tensor *tensor, rms_model *model) {
    const rms_file_entry *entry = &tensor->entry;
    if (strlen(entry->name) >= MAX_LAYER_NAME_BYTES) return RMS_OK;
    const module_name module = module_of(entry->name);
    if (!is_named_like_norm(module.text)) return RMS_OK;
    model_layer *added = model_add_layer(model, entry->name, shard_of(model, file, tensor));
    if (!added) return RMS_ERROR_MEMORY;

    const gguf_norms *row = gguf_find_norms(model->type, module.text);
    rms_status status = require_rms_norm(file, entry, row);
    if (status != RMS_OK) return refuse_layer(added, status);
    added->layer.dtype = entry->dtype;
    added->layer.shape = entry->shape;
    status =
        row ? follow_row(file, model->type, row, &added->layer) : explain_missing_row(model->type);
    return status == RMS_OK ? RMS_OK : leave_without_convention(row, status, added);
}

static rms_status read_model(rms_model *model) {
    SCOPED(rms_file) *file = NULL;
    TRY(rms_file_open(model->path, &file));
    /* No index says which norms a missing part holds, so the list would lack them silently. */
    if (file->incomplete) return FAIL(RMS_ERROR_NOT_FOUND, "%s: %s", file->path, file->incomplete);
    model->type = format_text("%s", string_member(file->metadata, "general.architecture", ""));
    if (!model->type || !model_add_shard(model, NULL, file->path)) return RMS_ERROR_MEMORY;
    for (size_t i = 0; i < file->other_part_count; i++)
        if (!model_add_shard(model, NULL, file->other_parts[i].path)) return RMS_ERROR_MEMORY;

    for (size_t i = 0; i < file->count; i++) TRY(add_if_norm(file, &file->tensors[i], model));
    return RMS_OK;
}

const model_format gguf_model_format = {.recognizes = is_gguf_file, .read = read_model};
