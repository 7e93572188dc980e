/* Modules: a class, its parameters and its children. The rules in rmsnorm.h apply.
 *
 * Forward records nothing. Backward takes x again, so a module may be applied many times, from many
 * threads, before any backward. Calls on a module reach its children too. */
#ifndef RMSNORM_MODULE_H
#define RMSNORM_MODULE_H

#include "dict.h"

RMS_BEGIN_DECLS

typedef struct rms_module rms_module;

/* A class is a table of functions, which are called its slots. A slot that fails returns
 * rms_set_error(...), or the status of the call that failed. */
typedef struct rms_module_class {
    uint32_t size; /* sizeof(rms_module_class) */
    const char *name;
    /* Required. May run on many threads at once. */
    rms_status (*forward)(const rms_module *module, const rms_tensor *x, rms_tensor *y,
                          void *stream);
    /* Optional. Writes dx unless it is NULL, and adds into rms_tensor_grad of each parameter. */
    rms_status (*backward)(rms_module *module, const rms_tensor *x, const rms_tensor *dy,
                           rms_tensor *dx, void *stream);
    /* Optional. Rebuilds what the class derives from its parameters and device, children first.
     * A failure must leave the old caches in place. */
    rms_status (*refresh_caches)(rms_module *module);
    /* Optional. Writes the module's string as snprintf does; the default is "name()". */
    int (*describe)(const rms_module *module, char *text, size_t capacity);
    /* Optional. Frees the state, when the last reference is released. */
    void (*destroy)(void *state);
} rms_module_class;

/* Makes a module, in training mode. The class must outlive it. Unless this fails, the module owns
 * `state`, and passes it to the class's `destroy` in the end. */
RMS_EXPORT rms_status rms_module_new(const rms_module_class *module_class, rms_device *device,
                                     void *state, rms_module **module);
RMS_EXPORT void rms_module_release(rms_module *module);

/* Each retains what it adds, which must be on the module's device. The name must not be empty,
 * contain a dot, or be in use in this module. A module cannot contain itself. */
RMS_EXPORT rms_status rms_module_add_parameter(rms_module *module, const char *name,
                                               rms_tensor *parameter);
RMS_EXPORT rms_status rms_module_add_child(rms_module *module, const char *name, rms_module *child);

RMS_EXPORT void *rms_module_state(const rms_module *module);
RMS_EXPORT rms_device *rms_module_device(const rms_module *module);

/* Writes a string such as "RMSNorm(256, eps=1e-06)" as snprintf does, and returns its full length.
 */
RMS_EXPORT int rms_module_describe(const rms_module *module, char *text, size_t capacity);

/* Backward needs x, so in training mode y may not overlap it. */
RMS_EXPORT rms_status rms_module_forward(const rms_module *module, const rms_tensor *x,
                                         rms_tensor *y, void *stream);
/* Writes dx unless it is NULL, and adds into the gradient of each parameter that requires one.
 * RMS_ERROR_UNSUPPORTED if the class has no backward. */
RMS_EXPORT rms_status rms_module_backward(rms_module *module, const rms_tensor *x,
                                          const rms_tensor *dy, rms_tensor *dx, void *stream);
RMS_EXPORT rms_status rms_module_zero_grad(rms_module *module, void *stream);

RMS_EXPORT void rms_module_train(rms_module *module);
RMS_EXPORT void rms_module_eval(rms_module *module);
RMS_EXPORT bool rms_module_training(const rms_module *module);

/* Stores up to `capacity` borrowed parameters, and returns how many there are. The module's own
 * come before its children's, and one that is registered twice counts once.
 *
 * A parameter's handle stays valid as long as the module, through loads and moves. A load into
 * device memory that keeps the dtype writes in place, so a captured graph stays valid. Any other
 * load or move gives the parameter new memory, and older views keep the old values. */
RMS_EXPORT size_t rms_module_parameters(const rms_module *module, const rms_tensor **parameters,
                                        size_t capacity);
RMS_EXPORT size_t rms_module_mutable_parameters(rms_module *module, rms_tensor **parameters,
                                                size_t capacity);
/* The number of elements in those parameters. */
RMS_EXPORT int64_t rms_module_num_parameters(const rms_module *module);

/* Gives the parameters themselves, named like "prefix.child.weight". A prefix may be NULL or "",
 * and means the same with a dot at its end. */
RMS_EXPORT rms_status rms_module_named_parameters(const rms_module *module, const char *prefix,
                                                  rms_dict **parameters);
/* Gives copies of the parameters under those names. A placeholder among them is RMS_ERROR_ARGUMENT.
 */
RMS_EXPORT rms_status rms_module_state_dict(const rms_module *module, const char *prefix,
                                            rms_dict **state);

/* Copies the entries under `prefix`, from any device, into the parameters: all or nothing. An entry
 * has its parameter's shape, or is flat. A parameter keeps its dtype and its gradient; a
 * placeholder takes the entry's dtype. With `strict`, a missing entry or an unexpected one under
 * the prefix is RMS_ERROR_NOT_FOUND. */
RMS_EXPORT rms_status rms_module_load_state_dict(rms_module *module, const char *prefix,
                                                 const rms_dict *state, bool strict);

/* Moves the module, its parameters and their gradients: all or nothing. */
RMS_EXPORT rms_status rms_module_to(rms_module *module, rms_device *device);

/* Runs each class's refresh_caches. Loads and moves do so themselves. Call this after you write
 * into a parameter of a class that has caches; RMSNorm has none.
 *
 * If a class's refresh_caches fails during a load or a move, those that ran before it run again on
 * the old parameters. A module for which that fails too refuses forward and backward until this
 * function succeeds. */
RMS_EXPORT rms_status rms_module_refresh_caches(rms_module *module);

RMS_END_DECLS

#endif
