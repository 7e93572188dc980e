/* Owns the tensors of a call, by role. Declare it as SCOPED(role_tensors), and start from zeros. */
#ifndef CHECK_CASES_ROLE_TENSORS_H
#define CHECK_CASES_ROLE_TENSORS_H

#include "common/call.h"
#include "common/scoped.h"

typedef struct role_tensors {
    rms_tensor *of[RMS_ROLES];
} role_tensors;

static inline void release_role_tensors(role_tensors *tensors) {
    EACH_ROLE (role) rms_tensor_release(tensors->of[role]);
}

#endif
