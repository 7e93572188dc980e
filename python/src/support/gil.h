// Lets other Python threads run while the C library works.
#ifndef PYTHON_SUPPORT_GIL_H
#define PYTHON_SUPPORT_GIL_H

#include <unistd.h>

#include "python/src/support/errors.h"

// Calls `work` without the GIL, and raises if the status that it returns is a failure. `work` must
// neither throw nor touch a Python object.
template <typename Work> void run_without_gil(Work work) {
    PyThreadState *const thread = PyEval_SaveThread();
    const rms_status status = work();
    try {
        PyEval_RestoreThread(thread);
    } catch (...) {
        // An interpreter that is exiting ends a daemon thread that asks for the GIL, by unwinding
        // its stack. That would run our destructors without the GIL, so the thread waits here for
        // the process to end instead.
        for (;;) pause();
    }
    require_ok(status);
}

#endif
