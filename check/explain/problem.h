/* A problem is what rms_explain was asked to judge: a call as the caller states it, whose outputs
 * are an engine's results. The results are judged one at a time. */
#ifndef CHECK_EXPLAIN_PROBLEM_H
#define CHECK_EXPLAIN_PROBLEM_H

#include "check/explain/rows.h"
#include "check/explain/theory.h"

typedef struct explain_problem {
    norm_call call; /* resolved */
    call_shape shape;
    norm_theory stated;

    rms_role result;        /* the output that is being judged */
    rms_dtype result_dtype; /* the precision that it is judged in */

    /* These two change as work goes on, even through a const problem. */
    row_reader *reader;
    double *squares; /* [width]: those of the group that compute_rstd was last called for */
} explain_problem;

/* Checks that the call can be judged, and prepares to read it. `problem` must be zeroed before, and
 * closed whether or not this succeeds. It must not move while it is open. */
rms_status open_problem(explain_problem *problem, const norm_call *call, tensor_source source);
/* The same for the tensors of an open problem, in a call that has other options. */
rms_status open_problem_like(explain_problem *problem, const norm_call *call,
                             const explain_problem *original);
void close_problem(explain_problem *problem);

/* The dtypes that a theory computes with: the stated ones, but for those that it changes. */
typedef struct theory_dtypes {
    rms_dtype input;
    rms_dtype sum;    /* RMS_DTYPE_NONE without a residual */
    rms_dtype weight; /* RMS_DTYPE_NONE if no weight is applied */
    rms_dtype bias;   /* RMS_DTYPE_NONE if no bias is added */
    rms_dtype output;
} theory_dtypes;

static inline theory_dtypes dtypes_of(const explain_problem *problem, const norm_theory *theory) {
    theory_dtypes dtypes = {.input = problem->call.dtypes[RMS_X],
                            .sum = problem->call.dtypes[RMS_SUM],
                            .weight = problem->call.dtypes[RMS_WEIGHT],
                            .bias = problem->call.dtypes[RMS_BIAS],
                            .output = problem->result_dtype};
    if (theory->inputs_rounded_to) dtypes.input = theory->inputs_rounded_to;
    if (theory->sum_rounded_to) dtypes.sum = theory->sum_rounded_to;
    if (theory->keeps_sum_in_f32) dtypes.sum = RMS_F32;
    if (theory->weight_rounded_to) dtypes.weight = theory->weight_rounded_to;
    if (theory->weight_rounded_to && dtypes.bias) dtypes.bias = theory->weight_rounded_to;
    if (theory->ignores_residual) dtypes.sum = RMS_DTYPE_NONE;
    if (theory->ignores_weight) dtypes.weight = RMS_DTYPE_NONE;
    if (theory->ignores_bias) dtypes.bias = RMS_DTYPE_NONE;
    if (theory->output_rounded_to) dtypes.output = theory->output_rounded_to;
    return dtypes;
}

static inline bool uses_gate(const explain_problem *problem, const norm_theory *theory) {
    return problem->call.tensors[RMS_GATE] && !theory->ignores_gate;
}

static inline bool adds_dsum_to_dx(const explain_problem *problem, const norm_theory *theory) {
    return problem->result == RMS_DX && problem->call.tensors[RMS_DSUM] && !theory->ignores_dsum &&
           !theory->dsum_added_to_dy;
}

static inline bool judges_gradient(const explain_problem *problem) {
    return takes_role(RMS_BACKWARD, problem->result);
}

static inline const operand_layout *result_layout(const explain_problem *problem) {
    return &problem->reader->layouts[problem->result];
}

/* A reduced result has a single row, unless it is modulated. */
static inline int64_t result_rows(const explain_problem *problem) {
    return result_layout(problem)->rows;
}

#endif
