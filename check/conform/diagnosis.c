#include "check/conform/diagnosis.h"

#include <inttypes.h>
#include <rmsnorm/explain.h>
#include <string.h>

#include "check/cases/inputs.h"
#include "check/explain/report/codes.h"
#include "check/explain/text.h"
#include "check/trial/trial.h"
#include "common/status.h"

enum {
    PROBE_ROWS = 32,
    /* A narrower group gets this many more columns, which leaves a vector loop the same tail. */
    PROBE_COLUMNS = 64,
    ENOUGH_ELEMENTS = 1 << 14 /* A case that has this many gets no more rows. */
};

static case_spec probe_for(const case_spec *failed) {
    case_spec probe = plain_case(*failed);
    EACH_ROLE (role) probe.operands[role].given_values = NULL;
    probe.options.accumulate = false; /* explain cannot judge that */
    const int64_t more_columns = PROBE_COLUMNS * group_count(&probe.options);
    if (probe.width < more_columns) probe.width += more_columns;
    while (row_count(&probe) < PROBE_ROWS && row_count(&probe) * probe.width < ENOUGH_ELEMENTS)
        probe.outer[OUTER_AXES - 1]++;
    return probe;
}

static rms_status explain_outputs(rms_device *reference, const case_spec *probe,
                                  const host_arrays *inputs, const host_arrays *outputs,
                                  rms_explanation *explanation) {
    SCOPED(role_tensors) tensors = {0};
    norm_call call;
    TRY(wrap_arrays(reference, probe, inputs, outputs, &tensors, &call));
    rms_args args = rms_args_defaults();
    rms_call_to_args(&call, &args);
    return rms_explain(&(rms_explain_args){.size = sizeof(rms_explain_args), .call = &args},
                       explanation);
}

/* The codes follow the text, in which the first wrong result comes first. */
static bool names_cause(const rms_explanation *explanation) {
    return !explanation->passed && !explanation->inconclusive &&
           strcmp(explanation->codes[0], outcome_codes[OUTCOME_NO_KNOWN_CAUSE]) != 0;
}

/* A report shows the cause beside the case that failed. If the cause quotes the probe's width, and
 * that case has another, the reader needs to be told. */
static void write_cause(const char *cause, const case_spec *probe, const case_spec *failed,
                        text_buffer text) {
    char width[32] = "";
    append_text(TEXT_BUFFER(width), " %" PRId64, probe->width / group_count(&probe->options));
    *text.start = '\0';
    append_text(text, "%s", cause);
    if (probe->width != failed->width && strstr(cause, width))
        append_text(text, " (seen at a width of %" PRId64 ")", probe->width);
}

rms_status find_cause(rms_device *device, rms_device *reference, const case_spec *failed,
                      rms_finding_cause *cause) {
    const case_spec probe = probe_for(failed);
    SCOPED(host_arrays) inputs = {0};
    SCOPED(host_arrays) outputs = {0};
    backend_fault fault = {0};
    TRY(draw_inputs(&probe, &inputs));
    /* The backend may refuse the probe, or fail it in another way. The suite will find that. */
    if (run_trial(device, &probe, &inputs, &outputs, &fault) != RMS_OK || fault.kind) return RMS_OK;

    rms_explanation explanation;
    TRY(explain_outputs(reference, &probe, &inputs, &outputs, &explanation));
    if (!names_cause(&explanation)) return RMS_OK;
    write_cause(explanation.cause, &probe, failed, TEXT_BUFFER(cause->text));
    cause->code_count = explanation.code_count;
    memcpy(cause->codes, explanation.codes, sizeof cause->codes);
    return RMS_OK;
}
