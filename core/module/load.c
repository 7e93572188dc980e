#include "core/module/load.h"

#include "core/module/transaction.h"
#include "core/runtime/errors.h"
#include "core/runtime/text.h"

static rms_shape without_ones(const rms_shape *shape) {
    rms_shape kept = {0};
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1) kept.dims[kept.rank++] = shape->dims[axis];
    return kept;
}

/* The values have the parameter's shape, or are flat with as many elements. Dimensions of size 1 do
 * not count, since an image model stores a weight of [C] as [C, 1, 1]. */
static rms_status check_values(const rms_tensor *parameter, const rms_tensor *values,
                               const char *name) {
    TRY(tensor_check_has_values(values, name));
    const layout *wanted = &parameter->layout, *given = &values->layout;
    const rms_shape wanted_dims = without_ones(&wanted->shape);
    const rms_shape given_dims = without_ones(&given->shape);
    if (shape_equal(&given_dims, &wanted_dims)) return RMS_OK;
    if (given->shape.rank == 1 && given->count == wanted->count) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but the parameter has %s", name,
                SHAPE_TEXT(given->shape), SHAPE_TEXT(wanted->shape));
}

/* "block.norm" is under "block" and "block.", but not under "bl". */
static bool is_under(const char *name, const char *prefix) {
    const size_t length = prefix ? strlen(prefix) : 0;
    if (length == 0) return true;
    return strncmp(name, prefix, length) == 0 && (prefix[length - 1] == '.' || name[length] == '.');
}

/* Appends the label and a list of the names under the prefix that `names` has and `other` lacks. */
static void list_unmatched(char text[MESSAGE_CAPACITY], const char *label, const rms_dict *names,
                           const rms_dict *other, const char *prefix) {
    const char *before = label;
    for (size_t i = 0; i < rms_dict_count(names); i++) {
        const char *name = rms_dict_name(names, i);
        if (!is_under(name, prefix) || rms_dict_find(other, name)) continue;
        append(text, MESSAGE_CAPACITY, "%s \"%s\"", before, name);
        before = ",";
    }
}

static rms_status check_same_names(const transaction *change, const rms_dict *state,
                                   const char *prefix) {
    char problems[MESSAGE_CAPACITY] = "";
    list_unmatched(problems, "; missing", change->parameters, state, prefix);
    list_unmatched(problems, "; unexpected", state, change->parameters, prefix);
    if (!*problems) return RMS_OK;
    return FAIL(RMS_ERROR_NOT_FOUND, "the state does not match %s%s",
                change->module->module_class.name, problems);
}

rms_status rms_module_load_state_dict(rms_module *module, const char *prefix, const rms_dict *state,
                                      bool strict) {
    NOT_NULL(module);
    NOT_NULL(state);
    SCOPED_TRANSACTION(change);
    TRY(transaction_begin(module, prefix, &change));
    if (strict) TRY(check_same_names(&change, state, prefix));
    for (size_t i = 0; i < rms_dict_count(change.parameters); i++) {
        const char *name = rms_dict_name(change.parameters, i);
        const rms_tensor *parameter = rms_dict_tensor(change.parameters, i);
        const rms_tensor *values = rms_dict_find(state, name);
        if (!values) continue;
        TRY(check_values(parameter, values, name));
        /* A parameter keeps its dtype, but a placeholder takes that of its first values. */
        const rms_dtype dtype = parameter->storage ? parameter->layout.dtype : values->layout.dtype;
        TRY(transaction_stage(&change, name, values, parameter->device, dtype));
    }
    return transaction_commit(&change, NULL);
}

rms_status module_set_parameter(rms_module *module, const char *name, const rms_tensor *values) {
    TRY(check_values(rms_dict_find(module->parameters, name), values, name));
    SCOPED_TRANSACTION(change);
    TRY(transaction_begin(module, NULL, &change));
    TRY(transaction_stage(&change, name, values, module->device, values->layout.dtype));
    return transaction_commit(&change, NULL);
}

rms_status rms_module_to(rms_module *module, rms_device *device) {
    NOT_NULL(module);
    NOT_NULL(device);
    SCOPED_TRANSACTION(change);
    TRY(transaction_begin(module, NULL, &change));
    for (size_t i = 0; i < rms_dict_count(change.parameters); i++) {
        const rms_tensor *parameter = rms_dict_tensor(change.parameters, i);
        if (parameter->device == device) continue;
        TRY(transaction_stage(&change, rms_dict_name(change.parameters, i), parameter, device,
                              parameter->layout.dtype));
    }
    return transaction_commit(&change, device);
}
