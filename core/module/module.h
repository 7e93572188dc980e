/* A module is a class, its state, its named parameters and its named children.
 *
 * The children form a graph without cycles, in which a module or a parameter may appear under
 * several names. A parameter or child is on its module's device when it is added.
 *
 * module.c builds that graph and calls the classes, parameters.c lists the parameters, and load.c
 * changes them. */
#ifndef CORE_MODULE_MODULE_H
#define CORE_MODULE_MODULE_H

#include <rmsnorm/module.h>

#include "core/tensor/tensor.h"

typedef struct module_child {
    struct module_child *next; /* in the order that they were added */
    rms_module *module;
    char name[];
} module_child;

struct rms_module {
    reference_count references;
    rms_module_class module_class; /* our copy, in this version's layout */
    void *state;
    rms_device *device;
    rms_device *previous_device; /* during a move, the device to go back to if it fails */
    rms_dict *parameters;
    module_child *children;
    bool training;
    bool has_stale_caches; /* the class's caches still reflect a load or a move that was undone */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name of a new variable */
#define EACH_CHILD(child, module)                                                                  \
    for (const module_child *child = (module)->children; child; (child) = (child)->next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Backward needs forward's inputs again. So in training mode, this refuses a y that overlaps the
 * input, which the message calls `name`. */
rms_status module_check_input_survives(const rms_module *module, const rms_tensor *input,
                                       const char *name, const rms_tensor *y);

#endif
