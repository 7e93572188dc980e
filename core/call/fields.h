/* The public structs name their fields after the operands and options, so the lists in
 * <rmsnorm/options.h> can generate the assignments that copy a call from one struct to another.
 *
 * Not every struct has every field. WHEN(flag, code) expands to the code if a row's flag is 1, and
 * to nothing if it is 0. */
#ifndef CORE_CALL_FIELDS_H
#define CORE_CALL_FIELDS_H

#include "common/call.h"

#define WHEN(flag, code) WHEN_##flag(code)
#define WHEN_1(code) code
#define WHEN_0(code)

/* Returns the field of an rms_call that points to the operand with this role. */
static inline const rms_operand **operand_field(rms_call *call, rms_role role) {
#define FIND_FIELD(its_role, field, ...)                                                           \
    if (role == (its_role)) return &call->field;
    RMS_OPERAND_LIST(FIND_FIELD)
#undef FIND_FIELD
    __builtin_unreachable();
}

#endif
