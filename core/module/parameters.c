/* Lists and copies the parameters of a module and its children. A module's own come first. */
#include "common/scoped.h"
#include "common/status.h"
#include "core/module/module.h"
#include "core/runtime/text.h"
#include "core/tensor/dict.h"

/* --- By position, where a parameter with several names counts once --- */

/* Whether `parameter` is among the first `*remaining` parameters of the tree, counting repeats. */
static bool is_among_first(const rms_module *tree, const rms_tensor *parameter, size_t *remaining) {
    for (size_t i = 0; i < rms_dict_count(tree->parameters) && *remaining > 0; i++) {
        if (rms_dict_tensor(tree->parameters, i) == parameter) return true;
        --*remaining;
    }
    EACH_CHILD (child, tree) {
        if (is_among_first(child->module, parameter, remaining)) return true;
    }
    return false;
}

/* The functions that use this cannot fail, so it allocates nothing. It recognizes a repeat by
 * walking the tree again. */
typedef struct parameter_walk {
    const rms_module *root;
    rms_tensor **found; /* gets the first `capacity` distinct parameters */
    size_t capacity;
    size_t visited, distinct;
    int64_t elements; /* of the distinct parameters */
} parameter_walk;

static void visit_parameters(const rms_module *tree, parameter_walk *walk) {
    for (size_t i = 0; i < rms_dict_count(tree->parameters); i++) {
        rms_tensor *parameter = rms_dict_tensor(tree->parameters, i);
        size_t earlier = walk->visited++;
        if (is_among_first(walk->root, parameter, &earlier)) continue;
        if (walk->distinct < walk->capacity) walk->found[walk->distinct] = parameter;
        walk->distinct++;
        walk->elements += parameter->layout.count;
    }
    EACH_CHILD (child, tree) visit_parameters(child->module, walk);
}

static parameter_walk walk_parameters(const rms_module *module, rms_tensor **found,
                                      size_t capacity) {
    parameter_walk walk = {.root = module, .found = found, .capacity = capacity};
    visit_parameters(module, &walk);
    return walk;
}

size_t rms_module_parameters(const rms_module *module, const rms_tensor **parameters,
                             size_t capacity) {
    return walk_parameters(module, (rms_tensor **)parameters, capacity).distinct;
}

size_t rms_module_mutable_parameters(rms_module *module, rms_tensor **parameters, size_t capacity) {
    return walk_parameters(module, parameters, capacity).distinct;
}

int64_t rms_module_num_parameters(const rms_module *module) {
    return walk_parameters(module, NULL, 0).elements;
}

/* --- By name, where a parameter appears under each of its names --- */

static rms_status add_named(const rms_module *module, const char *prefix, rms_dict *named) {
    for (size_t i = 0; i < rms_dict_count(module->parameters); i++) {
        SCOPED(char) *name = join_names(prefix, rms_dict_name(module->parameters, i));
        if (!name) return RMS_ERROR_MEMORY;
        TRY(rms_dict_add(named, name, rms_dict_tensor(module->parameters, i)));
    }
    EACH_CHILD (child, module) {
        SCOPED(char) *name = join_names(prefix, child->name);
        if (!name) return RMS_ERROR_MEMORY;
        TRY(add_named(child->module, name, named));
    }
    return RMS_OK;
}

rms_status rms_module_named_parameters(const rms_module *module, const char *prefix,
                                       rms_dict **parameters) {
    NOT_NULL(module);
    NOT_NULL(parameters);
    SCOPED(rms_dict) *named = NULL;
    TRY(rms_dict_new(&named));
    TRY(add_named(module, prefix, named));
    *parameters = named;
    named = NULL; /* it is the caller's now */
    return RMS_OK;
}

rms_status rms_module_state_dict(const rms_module *module, const char *prefix, rms_dict **state) {
    NOT_NULL(state);
    SCOPED(rms_dict) *named = NULL, *copies = NULL;
    TRY(rms_module_named_parameters(module, prefix, &named));
    TRY(rms_dict_new(&copies));
    for (size_t i = 0; i < rms_dict_count(named); i++) {
        const char *name = rms_dict_name(named, i);
        const rms_tensor *parameter = rms_dict_tensor(named, i);
        TRY(tensor_check_has_values(parameter, name));
        SCOPED(rms_tensor) *copy = NULL;
        TRY(rms_tensor_to(parameter, NULL, RMS_DTYPE_NONE, &copy));
        TRY(rms_dict_add(copies, name, copy));
    }
    *state = copies;
    copies = NULL; /* it is the caller's now */
    return RMS_OK;
}
