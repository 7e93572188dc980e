/* Part of librmsnorm_check: is another engine's result right, and if not, why? The rules in check.h
 * apply, so a wrong result is not a failure of the call. docs/reference/explain.md is the manual.
 */
#ifndef RMSNORM_EXPLAIN_H
#define RMSNORM_EXPLAIN_H

#include "check.h"
#include "dict.h"

RMS_BEGIN_DECLS

typedef struct rms_explain_args {
    uint32_t size; /* sizeof(rms_explain_args) */
    /* The inputs and options that the engine was given, with the engine's results as the outputs.
     * There must be at least one result, and they may be of both directions and on any devices.
     * A result's shape may be flattened, or have extra dimensions of size 1. If it is stored wider
     * than the call's `dtypes` or their defaults say, it may hold either precision. */
    const rms_args *call;
    /* Optional. It is asked, several times and in any order, for parts of each tensor but a
     * weight, a bias or a gradient of theirs that has only one row. */
    rms_reader reader;
    void *user; /* is passed to the reader */
    /* Optional: RMS_MAX_ROLES maps. That of each result's role gets its distance from the exact
     * result. With a channel axis, a map's rows are pixels and its columns are channels. */
    rms_error_map *maps;
} rms_explain_args;

typedef struct rms_explanation {
    bool passed; /* every result is right, and a material error would have shown */
    /* It failed, but a call with the next two fields gives the engine's results. */
    bool reproduced;
    double options[RMS_MAX_OPTIONS]; /* as in rms_args */
    rms_dtype dtypes[RMS_MAX_ROLES]; /* by role; RMS_DTYPE_NONE for an operand to leave out */
    int64_t wrong[RMS_MAX_ROLES];    /* by role: the elements that no right engine would give */
    char cause[2048];                /* why it did not pass; or "" */
    char evidence[1024];             /* a line for each result */
    char advice[512];                /* an input that would show what this one cannot; or "" */
    /* It neither passed nor failed: these inputs cannot tell a right result from a wrong one. */
    bool inconclusive;
    /* What `cause` says, for a program. These are the codes of docs/reference/explain.md, in the
     * order of the text and without repeats. They are static strings, and a pass has none. */
    int32_t code_count;
    const char *codes[RMS_MAX_CAUSE_CODES];
} rms_explanation;

/* Judges each result in args->call. If this fails, the explanation is unchanged. It refuses a call
 * with no rows, with rows wider than RMS_MAX_JUDGED_WIDTH, or that accumulates. */
#define rms_explain(...) rms_explain_sized(sizeof(rms_explanation), __VA_ARGS__)
RMS_EXPORT rms_status rms_explain_sized(size_t size, const rms_explain_args *args,
                                        rms_explanation *explanation);

/* Draws the inputs on which rms_explain can tell the most about an engine with the options of
 * `call`. The call's `dtypes` say which inputs to draw, and its tensors are ignored. The weight and
 * the bias have the shape of one row, and all others have the shape `x`.
 *
 * The new dict has each input under the name of its role, on `device`, or on the host if that is
 * NULL. The same arguments always give the same values. */
RMS_EXPORT rms_status rms_revealing_inputs(const rms_args *call, rms_shape x, rms_device *device,
                                           rms_dict **inputs);

/* Gets one conformance case, which `text` describes. `call` has the case's direction, options,
 * dtypes and inputs. The inputs are packed in host memory, and last until the visitor returns.
 * A failure ends the visits, and rms_visit_cases returns it. */
typedef rms_status (*rms_case_visitor)(void *user, const char *text, const rms_args *call);

/* Offers the conformance cases to an engine that is not a backend. It visits those that are about
 * values and sizes, and that need no more than these features, smallest first. If `promises` has
 * RMS_PROMISE_FULL_RANGE, it also visits those with extreme and non-finite values.
 *
 * x is [rows, width], with two exceptions. RMS_FEATURE_MODULATION adds cases in which x and a
 * weight or a bias have three or four dimensions. RMS_FEATURE_CHANNELS_FIRST adds cases in which x
 * is [images, channels, pixels], with a channel axis of -2. */
RMS_EXPORT rms_status rms_visit_cases(uint64_t features, uint32_t promises, rms_case_visitor visit,
                                      void *user);

RMS_END_DECLS

#endif
