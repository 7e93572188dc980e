/* The module tree and its calls. module_state.c saves, loads and moves it. */
#include "core/module/module.h"

#include "core/device/memory.h"
#include "core/tensor/overlap.h"

rms_status rms_module_new(const rms_module_class *module_class, rms_device *device, void *state,
                          rms_module **module) {
    rms_module_class current;
    READ_STRUCT(rms_module_class, destroy, module_class, current);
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

static rms_status check_member(const rms_module *module, const char *name,
                               const rms_device *device) {
    NOT_NULL(module);
    NOT_NULL(name);
    if (!*name || strchr(name, '.'))
        return FAIL(RMS_ERROR_ARGUMENT, "the name \"%s\" is empty or has a dot", name);
    bool taken = rms_dict_find(module->parameters, name) != NULL;
    for (const module_child *child = module->children; child; child = child->next)
        taken |= strcmp(child->name, name) == 0;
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
    for (const module_child *child = tree->children; child; child = child->next) {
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
    if (!module->stale) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "the caches of %s are out of date after a failed load or move: call "
                "rms_module_refresh_caches",
                module->module_class.name);
}

rms_status module_check_kept(const rms_module *module, const rms_tensor *input, const char *name,
                             const rms_tensor *y) {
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
    TRY(module_check_kept(module, x, "x", y));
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
        if (grad) TRY(memory_fill(grad->device, &grad->layout, CONSTANT_ZERO, stream));
    }
    for (const module_child *child = module->children; child; child = child->next)
        TRY(rms_module_zero_grad(child->module, stream));
    return RMS_OK;
}

static void set_training(rms_module *module, bool training) {
    module->training = training;
    for (const module_child *child = module->children; child; child = child->next)
        set_training(child->module, training);
}

void rms_module_train(rms_module *module) { set_training(module, true); }
void rms_module_eval(rms_module *module) { set_training(module, false); }
bool rms_module_training(const rms_module *module) { return module->training; }

/* Whether the first `*remaining` parameters of the tree, repeats included, hold this one. */
static bool comes_earlier(const rms_module *tree, const rms_tensor *parameter, size_t *remaining) {
    for (size_t i = 0; i < rms_dict_count(tree->parameters) && *remaining; i++, --*remaining) {
        if (rms_dict_tensor(tree->parameters, i) == parameter) return true;
    }
    for (const module_child *child = tree->children; child; child = child->next) {
        if (comes_earlier(child->module, parameter, remaining)) return true;
    }
    return false;
}

typedef struct census {
    const rms_module *root;
    rms_tensor **found;
    size_t capacity;
    size_t visited, distinct;
    int64_t elements;
} census;

static void count_parameters(const rms_module *tree, census *tally) {
    for (size_t i = 0; i < rms_dict_count(tree->parameters); i++) {
        rms_tensor *parameter = rms_dict_tensor(tree->parameters, i);
        size_t earlier = tally->visited++;
        if (comes_earlier(tally->root, parameter, &earlier)) continue;
        if (tally->distinct < tally->capacity) tally->found[tally->distinct] = parameter;
        tally->distinct++;
        tally->elements += parameter->layout.count;
    }
    for (const module_child *child = tree->children; child; child = child->next)
        count_parameters(child->module, tally);
}

static census take_census(const rms_module *module, rms_tensor **found, size_t capacity) {
    census tally = {.root = module, .found = found, .capacity = capacity};
    count_parameters(module, &tally);
    return tally;
}

size_t rms_module_parameters(const rms_module *module, const rms_tensor **parameters,
                             size_t capacity) {
    return take_census(module, (rms_tensor **)parameters, capacity).distinct;
}

size_t rms_module_mutable_parameters(rms_module *module, rms_tensor **parameters, size_t capacity) {
    return take_census(module, parameters, capacity).distinct;
}

int64_t rms_module_num_parameters(const rms_module *module) {
    return take_census(module, NULL, 0).elements;
}
