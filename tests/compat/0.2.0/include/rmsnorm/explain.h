/* librmsnorm_check: is another engine's result right, and if not, why? docs/explain.md has the
 * method. The rules in check.h apply. */
#ifndef RMSNORM_EXPLAIN_H
#define RMSNORM_EXPLAIN_H

#include "check.h"

RMS_BEGIN_DECLS

typedef struct rms_explain_args {
    uint32_t size; /* sizeof(rms_explain_args) */
    /* The inputs and options, and as its outputs the engine's results: at least one, of either
     * direction, on any devices. Their shapes need only pass rms_same_rows. One that is stored
     * wider than `dtypes` or the default says may hold either precision. */
    const rms_args *call;
    rms_reader reader; /* optional, and is asked for each tensor with x's rows several times */
    void *user;
    rms_error_map *maps; /* NULL, or RMS_MAX_ROLES of them: each result against the exact one */
} rms_explain_args;

typedef struct rms_explanation {
    bool passed;
    bool reproduced; /* it failed, and `options` and `dtypes` give these results */
    double options[RMS_MAX_OPTIONS];
    rms_dtype dtypes[RMS_MAX_ROLES]; /* RMS_DTYPE_NONE for an operand to leave out */
    int64_t wrong[RMS_MAX_ROLES];    /* elements of each result that no sound engine would give */
    char cause[2048];                /* "" if it passed */
    char evidence[1024];             /* a line for each result */
    char advice[512];                /* an input that would show what this one cannot; or "" */
} rms_explanation;

#define rms_explain(...) rms_explain_sized(sizeof(rms_explanation), __VA_ARGS__)
RMS_EXPORT rms_status rms_explain_sized(size_t size, const rms_explain_args *args,
                                        rms_explanation *explanation);

/* One conformance case, for an engine that is no backend. `call` has its direction, its options,
 * its dtypes, and its inputs, packed in host memory and borrowed. A failure ends the visits. */
typedef rms_status (*rms_case_visitor)(void *user, const char *text, const rms_args *call);

/* Visits the cases about values and sizes, smallest first, that need no more than these features.
 * RMS_PROMISE_FULL_RANGE adds those with extreme and non-finite values. */
RMS_EXPORT rms_status rms_visit_cases(uint64_t features, uint32_t promises, rms_case_visitor visit,
                                      void *user);

RMS_END_DECLS

#endif
