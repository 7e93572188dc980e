/* rms_explain: is another engine's result right, and if not, why? docs/internals/explain.md has the
 * method.
 *
 * A theory (theory.h) is one way to compute RMSNorm, right or wrong. To explain a result is to find
 * the simplest theory that gives it. The stated theory is the call as the user described it, and a
 * cause is one way in which another theory differs from that. Each folder uses only those above it:
 *
 *   formula/    computes one group of one row, as a theory has it
 *   evidence/   compares the engine's result with that, for a sample of rows or for all of them
 *   causes/     the table of what may be wrong: each cause's code, proposals, wording and advice
 *   search/     combines causes into theories, picks the simplest that fit, and confirms them
 *   report/     puts the verdict into words and codes
 *
 * rows.c reads the tensors for all of them, in any layout. summary.c judges each of the call's
 * results in turn. If that names no cause, other_axes.c does so again with other rows. */
#include <rmsnorm/explain.h>

#include "check/explain/other_axes.h"
#include "check/explain/summary.h"
#include "common/status.h"
#include "common/structs.h"

static void copy_call_to_explanation(const norm_call *call, rms_explanation *explanation) {
    rms_args args = rms_args_defaults();
    rms_call_to_args(call, &args);
    memcpy(explanation->options, args.options, sizeof explanation->options);
    memcpy(explanation->dtypes, args.dtypes, sizeof explanation->dtypes);
}

rms_status rms_explain_sized(size_t size, const rms_explain_args *given,
                             rms_explanation *explanation) {
    if (!given || !explanation)
        return FAIL(RMS_ERROR_ARGUMENT, "rms_explain needs arguments and an explanation");
    rms_explain_args args;
    /* The first version of the struct ended with `maps`. */
    const size_t first_size = offsetof(rms_explain_args, maps) + sizeof(void *);
    TRY(rms_struct_read("rms_explain_args", first_size, given, given->size, &args, sizeof args));
    if (!args.call) return FAIL(RMS_ERROR_ARGUMENT, "rms_explain needs a call, but `call` is NULL");
    norm_call call;
    TRY(rms_call_from_args(args.call, &call));

    explain_problem problem = {0};
    call_summary summary;
    const tensor_source source = {.reader = args.reader, .user = args.user};
    rms_status status = open_problem(&problem, &call, source);
    if (status == RMS_OK) status = judge_results(&problem, args.maps, &summary);
    if (status == RMS_OK) status = try_other_axes(&call, &problem, &summary);
    close_problem(&problem);
    TRY(status);

    copy_call_to_explanation(&summary.call, &summary.explanation);
    write_struct(explanation, size, &summary.explanation, sizeof summary.explanation);
    return RMS_OK;
}
