#ifndef CORE_MODULE_H
#define CORE_MODULE_H

#include "core/tensor/tensor.h"

typedef struct module_child {
    struct module_child *next;
    rms_module *module;
    char name[];
} module_child;

struct rms_module {
    reference_count references;
    rms_module_class module_class;
    void *state;
    rms_device *device;
    rms_device *previous_device; /* during a move, the one to go back to if it fails */
    rms_dict *parameters;
    module_child *children;
    bool training;
    bool stale; /* its caches come from a load or move that was undone */
};

/* Loads one of the module's own parameters, which takes the dtype of `values`. */
rms_status module_set_parameter(rms_module *module, const char *name, const rms_tensor *values);

/* In training mode, y may not lie over an input. */
rms_status module_check_kept(const rms_module *module, const rms_tensor *input, const char *name,
                             const rms_tensor *y);

#endif
