#include "io/models/transformers/duplicates.h"

#include "common/status.h"
#include "io/models/table/search.h"
#include "io/support/json.h"

static rms_status refuse_both(model_layer *first, model_layer *second) {
    const rms_status status = FAIL(
        RMS_ERROR_FORMAT, "'%.200s' and '%.200s' are the same layer; remove the one that is stale",
        first->layer.name, second->layer.name);
    TRY(refuse_layer(first, status));
    return refuse_layer(second, status);
}

rms_status refuse_duplicate_layers(const model_folder *folder, rms_model *model) {
    json_auto_t *index_by_identity = json_object(); /* of the first layer that has it */
    if (!index_by_identity) return out_of_json_memory();
    for (size_t i = 0; i < model->layer_count; i++) {
        const rms_layer *layer = &model->layers[i].layer;
        if (layer->problem || layer->unknown) continue;
        const table_match match = table_search(folder->config, layer->name);
        const json_t *earlier = json_object_get(index_by_identity, match.identity.text);
        if (earlier) {
            TRY(refuse_both(&model->layers[json_integer_value(earlier)], &model->layers[i]));
            continue;
        }
        json_t *index = json_integer((json_int_t)i);
        if (json_object_set_new(index_by_identity, match.identity.text, index) != 0)
            return out_of_json_memory();
    }
    return RMS_OK;
}
