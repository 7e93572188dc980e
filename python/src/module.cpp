// rmsnorm._native, the bridge between the Python package and the C library. Each of its functions
// takes arrays and keywords, makes one C call, and returns plain data or raises an exception.
// ../rmsnorm/_native.pyi describes them, and call/python_call.h follows one call through.
#include <rmsnorm/runtime.h>

#include "python/src/arrays/huge_pages.h"
#include "python/src/backends.h"
#include "python/src/checking/cases.h"
#include "python/src/checking/check.h"
#include "python/src/checking/difference.h"
#include "python/src/checking/explain.h"
#include "python/src/functions.h"
#include "python/src/support/package.h"
#include "python/src/tables.h"

NB_MODULE(_native, module) {
    native_module = module.inc_ref();
    module.attr("version") = rms_version();
    module.def("advise_huge_pages", advise_huge_pages);
    bind_functions(module);
    bind_tables(module);
    bind_backends(module);
    bind_check(module);
    bind_explain(module);
    bind_cases(module);
    bind_difference(module);
}
