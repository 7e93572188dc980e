#include "check/trial/fault.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    const char *name, *advice;
} fault_kinds[] = {
    [NO_FAULT] = {"", ""},
    [FAULT_FAILED_CALL] = {"failed call",
                           "a valid call must succeed, or be refused with RMS_ERROR_UNSUPPORTED"},
    [FAULT_STRAY_WRITE] = {"write outside a row",
                           "check the last vector of a row, the strides, and scratch_size"},
    [FAULT_CHANGED_INPUT] = {"changed input",
                             "keep intermediate values in the scratch, and not in an input"},
    [FAULT_CHANGED_MODE] =
        {"changed floating-point mode",
         "restore the thread's rounding and flush-to-zero modes before returning"},
    [FAULT_UNWRITTEN_OUTPUT] = {"unwritten output",
                                "check that the loops reach every row, column and output"},
    [FAULT_NAN_OUTPUT] = {"NaN output",
                          "look for a read outside a row, or of an output or scratch that was not "
                          "yet written, since all of those hold NaNs here"},
    [FAULT_WRONG_VALUE] = {"wrong value",
                           "compare the kernel with the formulas in docs/reference/numerics.md"},
    [FAULT_NOT_REPEATABLE] = {"not repeatable",
                              "look for a race, a sum of atomics, or state that outlives a call"},
    [FAULT_OTHER_BITS] =
        {"promises the same bits, but has others",
         "follow the order of operations in docs/reference/numerics.md, or do not declare "
         "RMS_PROMISE_SAME_BITS"},
    [FAULT_DEPENDS_ON_BATCH] = {"promises the same bits, but depends on the batch",
                                "sum a row in the same order whatever the number of rows is"},
    [FAULT_WRONG_USE_OF_MEMORY] = {"wrong use of memory",
                                   "compare the slot with its duties in docs/reference/plugins.md"},
    [FAULT_WAITS_FOR_STREAM] = {"waits for a stream",
                                "queue the work and return, and give each device its own queue"},
    [FAULT_OUT_OF_STREAM_ORDER] = {"does not keep to its stream",
                                   "run all work in order on the stream that the caller gave, and "
                                   "keep a freed buffer until that work is done"},
    [FAULT_NOT_THREAD_SAFE] = {"not safe on threads",
                               "do not share buffers or kernel arguments between calls"},
    [FAULT_LEAK] = {"leak", "release whatever a call, a buffer or a stream creates"},
    [FAULT_REFUSES_DECLARED] = {"refuses what it declares",
                                "compute the feature in both directions, or do not declare it"},
};

void set_fault(backend_fault *fault, fault_kind kind, const char *format, ...) {
    if (fault->kind) return;
    fault->kind = kind;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(fault->detail, sizeof fault->detail, format, arguments);
    va_end(arguments);
}

const char *fault_name(fault_kind kind) { return fault_kinds[kind].name; }

const char *fault_advice(const backend_fault *fault) {
    if (!fault->is_only_in_place) return fault_kinds[fault->kind].advice;
    return "the same call is right when it is not in place, so read each input before you write "
           "the output that shares its memory";
}
