/* Loads values into a module's parameters, or moves them to another device. Each of these is one
 * transaction, so a failure leaves the module as it was. */
#ifndef CORE_MODULE_LOAD_H
#define CORE_MODULE_LOAD_H

#include <rmsnorm/module.h>

/* Loads one of the module's own parameters, which takes the dtype of `values`. */
rms_status module_set_parameter(rms_module *module, const char *name, const rms_tensor *values);

#endif
