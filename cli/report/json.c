#include "cli/report/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/report/text.h"
#include "common/status.h"

json_t *text_json(const char *text) {
    if (!text) return json_null();
    json_t *exact = json_string(text);
    return exact ? exact : json_string(escaped(text).text);
}

json_t *number_json(double value) {
    if (isfinite(value)) return json_real(value);
    if (isnan(value)) return json_string("nan");
    return json_string(value > 0 ? "inf" : "-inf");
}

json_t *shape_json(rms_shape shape) {
    json_t *sizes = json_array();
    for (int32_t axis = 0; axis < shape.rank; axis++)
        add_to_array(&sizes, json_integer(shape.dims[axis]));
    return sizes;
}

void add_to_array(json_t **array, json_t *item) {
    if (json_array_append_new(*array, item) == 0) return;
    json_decref(*array);
    *array = NULL;
}

void add_to_object(json_t **object, const char *key, json_t *item) {
    if (json_object_set_new(*object, key, item) == 0) return;
    json_decref(*object);
    *object = NULL;
}

rms_status print_json(json_t *report) {
    char *text = json_dumps(report, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    json_decref(report);
    if (!text) return FAIL(RMS_ERROR_MEMORY, "out of memory for the JSON report");
    puts(text);
    free(text);
    return RMS_OK;
}

json_t *texts_json(const char *const *texts, int32_t count) {
    json_t *array = json_array();
    for (int32_t i = 0; i < count; i++) add_to_array(&array, text_json(texts[i]));
    return array;
}
