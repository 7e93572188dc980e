/* Saving, loading and moving a module's parameters.
 *
 * Loads and moves are all or nothing in the same way: every parameter's new contents are built
 * aside, which may fail, and then swapped in, which cannot. A parameter on a device is overwritten
 * in place instead, since a captured graph may point into it; a saved copy can undo that. */
#include "core/device/memory.h"
#include "core/module/module.h"
#include "core/tensor/overlap.h"

static void release_name(char **name) { rms_free(*name); }
static void release_dict(rms_dict **dict) { rms_dict_release(*dict); }

static rms_status add_named(const rms_module *module, const char *prefix, rms_dict *named) {
    for (size_t i = 0; i < rms_dict_count(module->parameters); i++) {
        __attribute__((cleanup(release_name))) char *name =
            join_names(prefix, rms_dict_name(module->parameters, i));
        if (!name) return RMS_ERROR_MEMORY;
        TRY(rms_dict_add(named, name, rms_dict_tensor(module->parameters, i)));
    }
    for (const module_child *child = module->children; child; child = child->next) {
        __attribute__((cleanup(release_name))) char *name = join_names(prefix, child->name);
        if (!name) return RMS_ERROR_MEMORY;
        TRY(add_named(child->module, name, named));
    }
    return RMS_OK;
}

/* Adds `tensor`, and releases the caller's reference to it. */
static rms_status dict_take(rms_dict *dict, const char *name, rms_tensor *tensor) {
    const rms_status status = rms_dict_add(dict, name, tensor);
    rms_tensor_release(tensor);
    return status;
}

rms_status rms_module_named_parameters(const rms_module *module, const char *prefix,
                                       rms_dict **parameters) {
    NOT_NULL(module);
    NOT_NULL(parameters);
    __attribute__((cleanup(release_dict))) rms_dict *named = NULL;
    TRY(rms_dict_new(&named));
    TRY(add_named(module, prefix, named));
    *parameters = named;
    named = NULL;
    return RMS_OK;
}

rms_status rms_module_state_dict(const rms_module *module, const char *prefix, rms_dict **state) {
    NOT_NULL(state);
    __attribute__((cleanup(release_dict))) rms_dict *named = NULL, *copies = NULL;
    TRY(rms_module_named_parameters(module, prefix, &named));
    TRY(rms_dict_new(&copies));
    for (size_t i = 0; i < rms_dict_count(named); i++) {
        rms_tensor *copy;
        TRY(tensor_check_has_values(rms_dict_tensor(named, i), rms_dict_name(named, i)));
        TRY(rms_tensor_to(rms_dict_tensor(named, i), NULL, RMS_DTYPE_NONE, &copy));
        TRY(dict_take(copies, rms_dict_name(named, i), copy));
    }
    *state = copies;
    copies = NULL;
    return RMS_OK;
}

static rms_status check_values(const rms_tensor *parameter, const rms_tensor *values,
                               const char *name) {
    TRY(tensor_check_has_values(values, name));
    const layout *wanted = &parameter->layout, *given = &values->layout;
    if (shape_equal(&given->shape, &wanted->shape)) return RMS_OK;
    if (given->shape.rank == 1 && given->count == wanted->count) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but the parameter has %s", name,
                SHAPE_TEXT(given->shape), SHAPE_TEXT(wanted->shape));
}

static rms_status carry_gradient(const rms_tensor *parameter, rms_tensor *staged) {
    const rms_dtype dtype = gradient_dtype(staged->layout.dtype);
    rms_tensor *grad = parameter->grad;
    if (!grad) return rms_tensor_set_requires_grad(staged, parameter->requires_grad);
    if (grad->device != staged->device || grad->layout.dtype != dtype)
        return rms_tensor_to(grad, staged->device, dtype, &staged->grad);
    staged->grad = rms_tensor_retain(grad);
    return RMS_OK;
}

/* New contents for a parameter: a copy of `values` in the parameter's shape, and the parameter's
 * gradient. Without values, a placeholder. */
static rms_status new_contents(const rms_tensor *parameter, const rms_tensor *values,
                               rms_device *device, rms_dtype dtype, rms_tensor **staged) {
    if (!values->storage) return tensor_placeholder(device, parameter->layout.shape, staged);
    rms_tensor *made;
    TRY(rms_tensor_to(values, device, dtype, &made));
    made->layout = layout_packed(made->layout.buffer, made->layout.dtype, parameter->layout.shape);
    return tensor_finish(made, carry_gradient(parameter, made), staged);
}

/* The three dicts use the same names. */
typedef struct transaction {
    rms_dict *parameters;
    rms_dict *staged; /* new contents */
    rms_dict *saved;  /* old contents of the parameters that are overwritten in place */
    size_t applied;   /* how many of `staged` have been started on */
} transaction;

static rms_status transaction_begin(const rms_module *module, const char *prefix,
                                    transaction *swap) {
    TRY(rms_module_named_parameters(module, prefix, &swap->parameters));
    TRY(rms_dict_new(&swap->staged));
    return rms_dict_new(&swap->saved);
}

static void transaction_end(const transaction *swap) {
    rms_dict_release(swap->saved);
    rms_dict_release(swap->staged);
    rms_dict_release(swap->parameters);
}

static rms_status stage(const transaction *swap, const char *name, const rms_tensor *values,
                        rms_device *device, rms_dtype dtype) {
    const rms_tensor *parameter = rms_dict_find(swap->parameters, name);
    rms_tensor *contents;
    TRY(new_contents(parameter, values, device, dtype, &contents));
    TRY(dict_take(swap->staged, name, contents));
    const bool in_place = !device_is_host(device) && device == parameter->device &&
                          parameter->storage && dtype == parameter->layout.dtype &&
                          !layout_overlaps_itself(&parameter->layout);
    if (!in_place) return RMS_OK;
    TRY(new_contents(parameter, parameter, device, dtype, &contents));
    return dict_take(swap->saved, name, contents);
}

static rms_status overwrite(const rms_tensor *parameter, const rms_tensor *contents) {
    TRY(memory_copy(parameter->device, &parameter->layout, &contents->layout, NULL));
    return rms_device_synchronize(parameter->device, NULL);
}

static rms_status apply(transaction *swap) {
    while (swap->applied < rms_dict_count(swap->staged)) {
        const char *name = rms_dict_name(swap->staged, swap->applied);
        rms_tensor *parameter = rms_dict_find(swap->parameters, name);
        rms_tensor *contents = rms_dict_tensor(swap->staged, swap->applied++);
        if (rms_dict_find(swap->saved, name)) {
            TRY(overwrite(parameter, contents));
        } else {
            tensor_swap(parameter, contents);
        }
    }
    return RMS_OK;
}

/* Goes in reverse, since a parameter may have two names. If the device cannot write the old values
 * back, the parameter takes the saved copy instead. */
static void undo(const transaction *swap) {
    for (size_t i = swap->applied; i-- > 0;) {
        const char *name = rms_dict_name(swap->staged, i);
        rms_tensor *parameter = rms_dict_find(swap->parameters, name);
        rms_tensor *saved = rms_dict_find(swap->saved, name);
        if (!saved || overwrite(parameter, saved) != RMS_OK)
            tensor_swap(parameter, saved ? saved : rms_dict_tensor(swap->staged, i));
    }
}

static void move_modules(rms_module *module, rms_device *device) {
    if (!module->previous_device) {
        module->previous_device = module->device;
        module->device = device_retain(device);
    }
    for (const module_child *child = module->children; child; child = child->next)
        move_modules(child->module, device);
}

static void finish_move(rms_module *module, bool keep) {
    if (module->previous_device) {
        rms_device_release(keep ? module->previous_device : module->device);
        if (!keep) module->device = module->previous_device;
        module->previous_device = NULL;
    }
    for (const module_child *child = module->children; child; child = child->next)
        finish_move(child->module, keep);
}

/* Runs the hooks, children first, and counts those that succeed. */
static rms_status refresh(rms_module *module, size_t *refreshed) {
    for (const module_child *child = module->children; child; child = child->next)
        TRY(refresh(child->module, refreshed));
    if (!module->module_class.refresh_caches) return RMS_OK;
    TRY(module->module_class.refresh_caches(module));
    module->stale = false;
    ++*refreshed;
    return RMS_OK;
}

rms_status rms_module_refresh_caches(rms_module *module) {
    NOT_NULL(module);
    return refresh(module, &(size_t){0});
}

/* Runs the first `refreshed` hooks again. A module whose hook now fails is marked stale. */
static void undo_refresh(rms_module *module, size_t *refreshed) {
    for (const module_child *child = module->children; child; child = child->next)
        undo_refresh(child->module, refreshed);
    if (!module->module_class.refresh_caches || *refreshed == 0) return;
    --*refreshed;
    module->stale = module->module_class.refresh_caches(module) != RMS_OK;
}

/* `device` is NULL for a load. If a hook fails, the hooks that ran before it run again on the old
 * parameters, and the first failure is the one reported. */
static rms_status transaction_commit(rms_module *module, transaction *swap, rms_device *device) {
    rms_status status = apply(swap);
    if (device) move_modules(module, device);
    size_t refreshed = 0;
    if (status == RMS_OK) status = refresh(module, &refreshed);
    finish_move(module, status == RMS_OK);
    if (status == RMS_OK) return RMS_OK;
    char cause[MESSAGE_CAPACITY] = "";
    append(cause, sizeof cause, "%s", rms_last_error());
    undo(swap);
    undo_refresh(module, &refreshed);
    return FAIL(status, "%s", cause);
}

static bool is_under(const char *name, const char *prefix) {
    const size_t length = prefix ? strlen(prefix) : 0;
    if (length == 0) return true;
    return strncmp(name, prefix, length) == 0 && (prefix[length - 1] == '.' || name[length] == '.');
}

static void list_absent(const rms_dict *names, const rms_dict *from, const char *prefix,
                        const char *label, char *text) {
    bool first = true;
    for (size_t i = 0; i < rms_dict_count(names); i++) {
        const char *name = rms_dict_name(names, i);
        if (!is_under(name, prefix) || rms_dict_find(from, name)) continue;
        append(text, MESSAGE_CAPACITY, "%s \"%s\"", first ? label : ",", name);
        first = false;
    }
}

rms_status rms_module_load_state_dict(rms_module *module, const char *prefix, const rms_dict *state,
                                      bool strict) {
    NOT_NULL(module);
    NOT_NULL(state);
    __attribute__((cleanup(transaction_end))) transaction swap = {0};
    TRY(transaction_begin(module, prefix, &swap));
    if (strict) {
        char problems[MESSAGE_CAPACITY] = "";
        list_absent(swap.parameters, state, prefix, "; missing", problems);
        list_absent(state, swap.parameters, prefix, "; unexpected", problems);
        if (*problems)
            return FAIL(RMS_ERROR_NOT_FOUND, "the state does not match %s%s",
                        module->module_class.name, problems);
    }
    for (size_t i = 0; i < rms_dict_count(swap.parameters); i++) {
        const char *name = rms_dict_name(swap.parameters, i);
        const rms_tensor *parameter = rms_dict_tensor(swap.parameters, i);
        const rms_tensor *values = rms_dict_find(state, name);
        if (!values) continue;
        TRY(check_values(parameter, values, name));
        const rms_dtype dtype = (parameter->storage ? parameter : values)->layout.dtype;
        TRY(stage(&swap, name, values, parameter->device, dtype));
    }
    return transaction_commit(module, &swap, NULL);
}

rms_status module_set_parameter(rms_module *module, const char *name, const rms_tensor *values) {
    TRY(check_values(rms_dict_find(module->parameters, name), values, name));
    __attribute__((cleanup(transaction_end))) transaction swap = {0};
    TRY(transaction_begin(module, NULL, &swap));
    TRY(stage(&swap, name, values, module->device, values->layout.dtype));
    return transaction_commit(module, &swap, NULL);
}

rms_status rms_module_to(rms_module *module, rms_device *device) {
    NOT_NULL(module);
    NOT_NULL(device);
    __attribute__((cleanup(transaction_end))) transaction swap = {0};
    TRY(transaction_begin(module, NULL, &swap));
    for (size_t i = 0; i < rms_dict_count(swap.parameters); i++) {
        const rms_tensor *parameter = rms_dict_tensor(swap.parameters, i);
        if (parameter->device == device) continue;
        TRY(stage(&swap, rms_dict_name(swap.parameters, i), parameter, device,
                  parameter->layout.dtype));
    }
    return transaction_commit(module, &swap, device);
}
