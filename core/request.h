/* One forward or backward on its way to a backend:
 * functions.c states it, validate.c checks it, packing.c simplifies it, and dispatch.c runs it. */
#ifndef CORE_REQUEST_H
#define CORE_REQUEST_H

#include "tensor.h"

#define MAX_OPERANDS 6

enum { OPERAND_INPUT = 0, OPERAND_OUTPUT = 1, OPERAND_ONE_ROW = 2 };

typedef struct operand {
    const char *name;
    int kind; /* OPERAND_* */
    const rms_tensor *tensor;
    const layout *elements; /* the tensor's, or those of one piece of it */
    rms_operand passed;     /* what the backend sees: packing fills it in, and `call` points here */
    bool packed;
} operand;

typedef struct request {
    rms_call call;
    int32_t normalized_rank;
    rms_buffer scratch; /* the caller's, if it has a handle */
    int64_t scratch_size;
    bool packs_repeats; /* where broadcasts would leave too many axes */
    int count;
    operand operands[MAX_OPERANDS]; /* x first, then the weight if there is one */
} request;

/* Also settles normalized_rank, the call's rows and width, and each operand's passed dtype. */
rms_status request_validate(request *work);

/* Runs a valid request or, where `scratch_size` is not NULL, only stores what it would need. */
rms_status request_dispatch(request *work, int64_t *scratch_size);

rms_status check_eps_and_offset(double eps, double weight_offset);

#endif
