#ifndef CORE_MODULE_H
#define CORE_MODULE_H

#include "tensor.h"

typedef struct module_child {
    struct module_child *next;
    char *name;
    rms_module *module;
} module_child;

struct rms_module {
    reference_count references;
    const rms_module_class *module_class;
    void *state;
    rms_device *device;
    rms_device *previous_device; /* during a move, the one to go back to if it fails */
    rms_dict *parameters;
    module_child *children;
    bool training;
    bool stale; /* its caches come from a load or move that was undone */
};

/* New contents for a parameter, to be swapped in: a copy of `values` in the parameter's shape, and
 * the parameter's gradient. Without values, a placeholder. */
rms_status parameter_stage(const rms_tensor *parameter, const rms_tensor *values,
                           rms_device *device, rms_dtype dtype, rms_tensor **staged);

/* RMS_ERROR_ARGUMENT unless `values` has the parameter's shape, or is flat with as many elements.
 */
rms_status parameter_check_values(const rms_tensor *parameter, const rms_tensor *values,
                                  const char *name);

#endif
