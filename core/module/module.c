#include "core/module/module.h"

#include "common/private_api.h"
#include "common/structs.h"
#include "core/device/memory.h"
#include "core/tensor/overlap.h"

rms_status rms_module_new(const rms_module_class *module_class, rms_device *device, void *state,
                          rms_module **module) {
    rms_module_class copy;
    READ_STRUCT(rms_module_class, destroy, module_class, copy);
    NOT_NULL(module_class->name);
    NOT_NULL(module_class->forward);
    NOT_NULL(device);
    NOT_NULL(module);
    rms_module *made = rms_allocate(1, sizeof *made);
    if (!made || rms_dict_new(&made->parameters) != RMS_OK) {
        rms_free(made);
        return RMS_ERROR_MEMORY;
    }
    made->references = 1;
    made->module_class = *module_class;
    made->state = state;
    made->device = device_retain(device);
    made->training = true;
    *module = made;
    return RMS_OK;
}

void rms_module_release(rms_module *module) {
    if (!module || !reference_drop(&module->references)) return;
    if (module->module_class.destroy) module->module_class.destroy(module->state);
    for (module_child *child = module->children, *next; child; child = next) {
        next = child->next;
        rms_module_release(child->module);
        rms_free(child);
    }
    rms_dict_release(module->parameters);
    rms_device_release(module->device);
    rms_free(module);
}

/* Checks that a parameter or a child with this name and device may be added. */
static rms_status check_member(const rms_module *module, const char *name,
                               const rms_device *device) {
    NOT_NULL(module);
    NOT_NULL(name);
    if (!*name || strchr(name, '.'))
        return FAIL(RMS_ERROR_ARGUMENT, "the name \"%s\" is empty or has a dot", name);
    bool taken = rms_dict_find(module->parameters, name) != NULL;
    EACH_CHILD (child, module) taken |= strcmp(child->name, name) == 0;
    if (taken)
        return FAIL(RMS_ERROR_ARGUMENT, "%s already has a member named \"%s\"",
                    module->module_class.name, name);
    if (device != module->device)
        return FAIL(RMS_ERROR_ARGUMENT, "\"%s\" is on %s, but %s is on %s", name, device->name,
                    module->module_class.name, module->device->name);
    return RMS_OK;
}

rms_status rms_module_add_parameter(rms_module *module, const char *name, rms_tensor *parameter) {
    NOT_NULL(parameter);
    TRY(check_member(module, name, parameter->device));
    return rms_dict_add(module->parameters, name, parameter);
}

static bool contains(const rms_module *tree, const rms_module *module) {
    EACH_CHILD (child, tree) {
        if (contains(child->module, module)) return true;
    }
    return tree == module;
}

rms_status rms_module_add_child(rms_module *module, const char *name, rms_module *child) {
    NOT_NULL(child);
    TRY(check_member(module, name, child->device));
    if (contains(child, module))
        return FAIL(RMS_ERROR_ARGUMENT, "adding \"%s\" would make a module contain itself", name);
    module_child *added = rms_allocate(1, sizeof *added + strlen(name) + 1);
    if (!added) return RMS_ERROR_MEMORY;
    memcpy(added->name, name, strlen(name) + 1);
    added->module = child;
    reference_add(&child->references);
    module_child **end = &module->children;
    while (*end) end = &(*end)->next;
    *end = added;
    return RMS_OK;
}

void *rms_module_state(const rms_module *module) { return module->state; }

rms_device *rms_module_device(const rms_module *module) { return module->device; }

int rms_module_describe(const rms_module *module, char *text, size_t capacity) {
    if (module->module_class.describe) return module->module_class.describe(module, text, capacity);
    return snprintf(text, capacity, "%s()", module->module_class.name);
}

static rms_status check_caches(const rms_module *module) {
    if (!module->has_stale_caches) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "the caches of %s are out of date after a failed load or move: call "
                "rms_module_refresh_caches",
                module->module_class.name);
}

rms_status module_check_input_survives(const rms_module *module, const rms_tensor *input,
                                       const char *name, const rms_tensor *y) {
    if (!module->training || !input->storage || input->device != y->device ||
        !layouts_overlap(&input->layout, &y->layout, y->device->backend.opaque_handles))
        return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "y overlaps %s, which backward needs: give y its own memory, or leave training "
                "mode with rms_module_eval",
                name);
}

rms_status rms_module_forward(const rms_module *module, const rms_tensor *x, rms_tensor *y,
                              void *stream) {
    NOT_NULL(module);
    NOT_NULL(x);
    NOT_NULL(y);
    TRY(check_caches(module));
    TRY(module_check_input_survives(module, x, "x", y));
    return module->module_class.forward(module, x, y, stream);
}

rms_status rms_module_backward(rms_module *module, const rms_tensor *x, const rms_tensor *dy,
                               rms_tensor *dx, void *stream) {
    NOT_NULL(module);
    NOT_NULL(x);
    NOT_NULL(dy);
    TRY(check_caches(module));
    if (!module->module_class.backward)
        return FAIL(RMS_ERROR_UNSUPPORTED, "%s has no backward", module->module_class.name);
    return module->module_class.backward(module, x, dy, dx, stream);
}

rms_status rms_module_zero_grad(rms_module *module, void *stream) {
    NOT_NULL(module);
    for (size_t i = 0; i < rms_dict_count(module->parameters); i++) {
        const rms_tensor *grad = rms_dict_tensor(module->parameters, i)->grad;
        if (grad) TRY(memory_fill(grad->device, &grad->layout, FILL_ZERO, stream));
    }
    EACH_CHILD (child, module) TRY(rms_module_zero_grad(child->module, stream));
    return RMS_OK;
}

static void set_training(rms_module *module, bool training) {
    module->training = training;
    EACH_CHILD (child, module) set_training(child->module, training);
}

void rms_module_train(rms_module *module) { set_training(module, true); }
void rms_module_eval(rms_module *module) { set_training(module, false); }
bool rms_module_training(const rms_module *module) { return module->training; }
