/* Each kind of fault becomes one finding: its smallest case, and what all of its cases share. */
#include "check/conform/conform.h"

static const char *const fault_names[] = {
    [CALL_FAILED] = "failed call",
    [STRAY_WRITE] = "write outside a row",
    [CHANGED_INPUT] = "changed input",
    [CHANGED_MODE] = "changed floating-point mode",
    [UNWRITTEN] = "unwritten output",
    [UNEXPECTED_NAN] = "NaN output",
    [WRONG_VALUE] = "wrong value",
    [UNREPEATABLE] = "not repeatable",
    [OTHER_BITS] = "promises the same bits, but has others",
    [BATCH_DEPENDENT] = "promises the same bits, but depends on the batch",
    [WRONG_COPY] = "wrong use of memory",
    [WAITED] = "waits for a stream",
    [OUT_OF_TURN] = "does not keep to its stream",
    [NOT_THREAD_SAFE] = "not safe on threads",
    [LEAK] = "leak",
    [REFUSED] = "refuses what it declares",
};

static bool has_phrase(const char *text, const char *phrase, size_t length) {
    for (const char *at = text; *at; at += strspn(at, ", ")) {
        const size_t own = strcspn(at, ",");
        if (own == length && strncmp(at, phrase, length) == 0) return true;
        at += own;
    }
    return false;
}

static void keep_shared_phrases(rms_finding *finding, const char *traits) {
    char kept[sizeof finding->shared] = "";
    for (const char *at = finding->shared; *at; at += strspn(at, ", ")) {
        const size_t length = strcspn(at, ",");
        if (has_phrase(traits, at, length)) add_phrase(kept, sizeof kept, "%.*s", (int)length, at);
        at += length;
    }
    memcpy(finding->shared, kept, sizeof kept);
}

static void list_inputs(const spec *s, const arrays *inputs, char text[RMS_CASE_TEXT]) {
    for (rms_role r = RMS_X; r < RMS_ROLES && row_count(s) > 0 && count_of(s, RMS_X) <= 4; r++) {
        if (!inputs->of[r]) continue;
        char values[RMS_CASE_TEXT] = "";
        for (int64_t i = 0; i < count_of(s, r); i++)
            add_phrase(values, sizeof values, "%.7g", rms_load(inputs->of[r], s->dtypes[r], i));
        add_phrase(text, RMS_CASE_TEXT, "%s [%s]", name_of(r), values);
    }
}

static void add_traits(const spec *s, char *traits, size_t size) {
    if (s->dtypes[RMS_WEIGHT]) add_phrase(traits, size, "with a weight");
    if (s->width % 8 != 0) add_phrase(traits, size, "width not a multiple of 8");
    if (rms_dtype_size(s->dtypes[RMS_X]) == 2) add_phrase(traits, size, "x of 16 bits");
    if (row_count(s) > 1) add_phrase(traits, size, "several rows");
}

void record_fault(rms_conform_report *report, const fault *f, const spec *s, const arrays *inputs) {
    const bool by_value = f->kind == WRONG_VALUE || f->kind == UNEXPECTED_NAN;
    if (s && s->title && by_value && report->failed_example_count < RMS_MAX_EXAMPLES)
        report->failed_examples[report->failed_example_count++] = s->title;

    rms_finding *finding = report->findings, *end = finding + report->finding_count;
    char traits[sizeof finding->shared] = "";
    add_phrase(traits, sizeof traits, "%s", report->case_text);
    if (s) add_traits(s, traits, sizeof traits);
    add_phrase(traits, sizeof traits, "%s", f->traits);

    while (finding < end && finding->fault != fault_names[f->kind]) finding++;
    if (finding == report->findings + RMS_MAX_FINDINGS) return; /* it is still counted */
    if (finding == end) {
        *finding = (rms_finding){.fault = fault_names[f->kind], .case_number = report->case_number};
        memcpy(finding->case_text, report->case_text, sizeof finding->case_text);
        memcpy(finding->detail, f->detail, sizeof finding->detail);
        memcpy(finding->shared, traits, sizeof finding->shared);
        if (s) list_inputs(s, inputs, finding->inputs);
        report->finding_count++;
    }
    keep_shared_phrases(finding, traits);
    finding->cases++;
}
