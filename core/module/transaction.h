/* A transaction gives a module's parameters new contents, all or nothing. Loads and moves use it.
 *
 * Staging builds each parameter's new contents aside, which may fail but changes nothing. The
 * commit then swaps them in, and runs the classes' refresh_caches hooks. If a hook fails, the
 * commit swaps the old contents back.
 *
 * A parameter in device memory that keeps its device and dtype is overwritten in place instead,
 * since a captured graph may point into it. Staging then also saves its old values. */
#ifndef CORE_MODULE_TRANSACTION_H
#define CORE_MODULE_TRANSACTION_H

#include "core/module/module.h"

/* The three dicts use the same names. */
typedef struct transaction {
    rms_module *module;
    rms_dict *parameters; /* all of the module's and its children's */
    rms_dict *staged;     /* new contents, for some of them */
    rms_dict *saved;      /* old values, for those that are overwritten in place */
    size_t applied;       /* how many entries of `staged` the commit has started on */
} transaction;

/* Declares a transaction that is ended when it goes out of scope. */
#define SCOPED_TRANSACTION(name) __attribute__((cleanup(transaction_end))) transaction name = {0}

/* The parameters' names get this prefix, which may be NULL. */
rms_status transaction_begin(rms_module *module, const char *prefix, transaction *change);
void transaction_end(const transaction *change);

/* Stages a copy of `values`, on this device and in this dtype, for the parameter with this name.
 * `values` has as many elements as the parameter, or is a placeholder. */
rms_status transaction_stage(const transaction *change, const char *name, const rms_tensor *values,
                             rms_device *device, rms_dtype dtype);

/* Unless `device` is NULL, this also moves the module and its children there. */
rms_status transaction_commit(transaction *change, rms_device *device);

#endif
