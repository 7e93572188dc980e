/* The values of a case's operands on the host. Each role has a packed array in its own dtype. */
#ifndef CHECK_CASES_ARRAYS_H
#define CHECK_CASES_ARRAYS_H

#include "check/cases/role_tensors.h"
#include "check/cases/spec.h"
#include "common/scoped.h"

/* Start from zeros. A role that has no array is NULL. */
typedef struct host_arrays {
    void *of[RMS_ROLES];
} host_arrays;

/* Gives the role an array of zeros, which is not NULL even for a case with no rows. */
rms_status allocate_array(const case_spec *spec, rms_role role, host_arrays *arrays);

/* Frees every array, and leaves the struct empty. Declare it as SCOPED(host_arrays) to have that
 * done when it goes out of scope. */
void release_host_arrays(host_arrays *arrays);

/* Points into each array at the row that goes with this row of x. Do not release the result. */
host_arrays arrays_at_row(const case_spec *spec, const host_arrays *arrays, int64_t row);

/* Makes the case's call, on tensors that lie in these arrays. `tensors` starts empty and owns them.
 * Release it whether or not this succeeds. */
rms_status wrap_arrays(rms_device *host, const case_spec *spec, const host_arrays *inputs,
                       const host_arrays *outputs, role_tensors *tensors, norm_call *call);

#endif
