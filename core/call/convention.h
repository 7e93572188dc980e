/* A convention holds the details in which model families differ. Some of them are rules rather than
 * values, such as "round to the weight's dtype". This module applies those rules to a call's
 * tensors, which gives the call's options. */
#ifndef CORE_CALL_CONVENTION_H
#define CORE_CALL_CONVENTION_H

#include "common/call.h"

/* Checks a caller's convention, which has `size` bytes, and copies it into one of this version. */
rms_status read_convention(size_t size, const rms_convention *given, rms_convention *convention);

/* Does what rms_args_follow documents, for a checked convention and a call that has an x. */
rms_status follow_convention(norm_call *call, const rms_convention *convention);

#endif
