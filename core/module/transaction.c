#include "core/module/transaction.h"

#include "common/scoped.h"
#include "core/device/memory.h"
#include "core/runtime/dtypes.h"
#include "core/runtime/errors.h"
#include "core/runtime/text.h"
#include "core/tensor/overlap.h"

rms_status transaction_begin(rms_module *module, const char *prefix, transaction *change) {
    change->module = module;
    TRY(rms_module_named_parameters(module, prefix, &change->parameters));
    TRY(rms_dict_new(&change->staged));
    return rms_dict_new(&change->saved);
}

void transaction_end(const transaction *change) {
    rms_dict_release(change->saved);
    rms_dict_release(change->staged);
    rms_dict_release(change->parameters);
}

/* --- Staging --- */

/* The new contents share the parameter's gradient, or get a copy if it must move or be converted. A
 * placeholder has no gradient yet, so its first contents get one of zeros. */
static rms_status carry_over_gradient(const rms_tensor *parameter, rms_tensor *contents) {
    const rms_dtype dtype = gradient_dtype(contents->layout.dtype);
    rms_tensor *grad = parameter->grad;
    if (!grad) return rms_tensor_set_requires_grad(contents, parameter->requires_grad);
    if (grad->device != contents->device || grad->layout.dtype != dtype)
        return rms_tensor_to(grad, contents->device, dtype, &contents->grad);
    contents->grad = rms_tensor_retain(grad);
    return RMS_OK;
}

/* Adds a copy of `values` to a dict, with the parameter's shape and gradient. */
static rms_status add_contents(rms_dict *dict, const char *name, const rms_tensor *parameter,
                               const rms_tensor *values, rms_device *device, rms_dtype dtype) {
    const rms_shape shape = parameter->layout.shape;
    SCOPED(rms_tensor) *contents = NULL;
    if (values->storage) {
        TRY(rms_tensor_to(values, device, dtype, &contents));
        contents->layout = layout_packed(contents->layout.buffer, contents->layout.dtype, shape);
        TRY(carry_over_gradient(parameter, contents));
    } else {
        TRY(tensor_placeholder(device, shape, &contents));
    }
    return rms_dict_add(dict, name, contents);
}

rms_status transaction_stage(const transaction *change, const char *name, const rms_tensor *values,
                             rms_device *device, rms_dtype dtype) {
    const rms_tensor *parameter = rms_dict_find(change->parameters, name);
    TRY(add_contents(change->staged, name, parameter, values, device, dtype));
    const bool is_in_place = !device_is_host(device) && device == parameter->device &&
                             parameter->storage && dtype == parameter->layout.dtype &&
                             !layout_overlaps_itself(&parameter->layout);
    return is_in_place ? add_contents(change->saved, name, parameter, parameter, device, dtype)
                       : RMS_OK;
}

/* --- The parameters --- */

static rms_status overwrite(const rms_tensor *parameter, const rms_tensor *contents) {
    TRY(memory_copy(parameter->device, &parameter->layout, &contents->layout, NULL));
    return rms_device_synchronize(parameter->device, NULL);
}

/* After a swap, the entry in `staged` holds the old contents, so a second swap undoes it. */
static rms_status apply_contents(transaction *change) {
    while (change->applied < rms_dict_count(change->staged)) {
        const char *name = rms_dict_name(change->staged, change->applied);
        rms_tensor *parameter = rms_dict_find(change->parameters, name);
        rms_tensor *contents = rms_dict_tensor(change->staged, change->applied);
        change->applied++;
        if (rms_dict_find(change->saved, name)) {
            TRY(overwrite(parameter, contents));
        } else {
            tensor_swap(parameter, contents);
        }
    }
    return RMS_OK;
}

/* This goes in reverse order, since a parameter with two names has been swapped twice. */
static void undo_contents(const transaction *change) {
    for (size_t i = change->applied; i-- > 0;) {
        const char *name = rms_dict_name(change->staged, i);
        rms_tensor *parameter = rms_dict_find(change->parameters, name);
        rms_tensor *saved = rms_dict_find(change->saved, name);
        if (!saved) {
            tensor_swap(parameter, rms_dict_tensor(change->staged, i));
        } else if (overwrite(parameter, saved) != RMS_OK) {
            /* The device cannot write the old values back, so the saved copy takes their place. */
            tensor_swap(parameter, saved);
        }
    }
}

/* --- The modules' devices ---
 *
 * A module with several names is visited more than once, so previous_device also marks one that has
 * been moved already. */

static void begin_move(rms_module *module, rms_device *device) {
    if (!module->previous_device) {
        module->previous_device = module->device;
        module->device = device_retain(device);
    }
    EACH_CHILD (child, module) begin_move(child->module, device);
}

static void end_move(rms_module *module, bool succeeded) {
    if (module->previous_device) {
        rms_device_release(succeeded ? module->previous_device : module->device);
        if (!succeeded) module->device = module->previous_device;
        module->previous_device = NULL;
    }
    EACH_CHILD (child, module) end_move(child->module, succeeded);
}

/* --- The caches --- */

/* Runs the hooks, children first, until one fails. Counts those that succeed. */
static rms_status refresh_caches(rms_module *module, size_t *refreshed) {
    EACH_CHILD (child, module) TRY(refresh_caches(child->module, refreshed));
    if (!module->module_class.refresh_caches) return RMS_OK;
    TRY(module->module_class.refresh_caches(module));
    module->has_stale_caches = false;
    ++*refreshed;
    return RMS_OK;
}

/* Runs the first `*remaining` hooks again, now on the old parameters. */
static void restore_caches(rms_module *module, size_t *remaining) {
    EACH_CHILD (child, module) restore_caches(child->module, remaining);
    if (!module->module_class.refresh_caches || *remaining == 0) return;
    --*remaining;
    module->has_stale_caches = module->module_class.refresh_caches(module) != RMS_OK;
}

rms_status rms_module_refresh_caches(rms_module *module) {
    NOT_NULL(module);
    size_t refreshed = 0;
    return refresh_caches(module, &refreshed);
}

rms_status transaction_commit(transaction *change, rms_device *device) {
    rms_status status = apply_contents(change);
    if (device) begin_move(change->module, device);
    size_t refreshed = 0;
    if (status == RMS_OK) status = refresh_caches(change->module, &refreshed);
    end_move(change->module, status == RMS_OK);
    if (status == RMS_OK) return RMS_OK;

    /* Undoing may fail too, but the caller needs to hear of the first failure. */
    char first_failure[MESSAGE_CAPACITY] = "";
    append(first_failure, sizeof first_failure, "%s", rms_last_error());
    undo_contents(change);
    restore_caches(change->module, &refreshed);
    return FAIL(status, "%s", first_failure);
}
