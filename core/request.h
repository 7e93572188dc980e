/* One forward or backward on its way to a backend:
 * functions.c reads it, validate.c checks it, packing.c simplifies it, and dispatch.c runs it. */
#ifndef CORE_REQUEST_H
#define CORE_REQUEST_H

#include "tensor.h"

typedef struct operand {
    const rms_role_info *role;
    const rms_tensor *tensor;
    const layout *elements; /* the tensor's, or those of one piece of it */
    rms_operand passed;     /* what the backend sees: packing fills it in, and `call` points here */
    bool packed;
} operand;

typedef struct request {
    rms_call call;
    const rms_args *args;
    int32_t normalized_rank;
    bool packs_repeats; /* where broadcasts would leave too many axes */
    int count;
    operand operands[RMS_ROLES]; /* x first */
} request;

static inline bool has_rows(const operand *each) { return rms_has_rows(each->role); }

/* Checks a call, and fills in all of `work` that does not depend on packing. */
rms_status request_validate(const rms_args *args, rms_direction direction, request *work);

/* Runs a valid request or, where `scratch_size` is not NULL, only stores what it would need. */
rms_status request_dispatch(request *work, int64_t *scratch_size);

#endif
