/* Holds one device to the suite, and sums up what goes wrong. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "internal.h"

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
};
_Static_assert(LENGTH(fault_names) <= RMS_MAX_FINDINGS, "each kind of fault needs a finding");

typedef struct judge {
    rms_device *device, *reference;
    rms_device *cpu; /* if the device promises the same bits */
    uint32_t promises;
    /* The case at hand. */
    const spec *spec;
    arrays inputs, outputs;
    fault fault;
} judge;

static int digits(rms_dtype dtype) { return dtype == RMS_F64 ? 17 : 9; }

static element_name name_at(const spec *s, role r, int64_t index) {
    return name_element(r, index / s->width, index % s->width);
}

static void report_value(judge *j, const expectation *e, role r, int64_t index, int64_t count) {
    const rms_dtype dtype = j->spec->dtypes[r];
    const double actual = rms_load(j->outputs.of[r], dtype, index), exact = e->exact[r][index];
    const element_name name = name_at(j->spec, r, index);
    const int precision = digits(dtype);
    char what[96] = "was never written";
    fault_kind kind = UNWRITTEN;
    if (load_bits(j->outputs.of[r], dtype, index) != poison(dtype, r)) {
        kind = isnan(actual) ? UNEXPECTED_NAN : WRONG_VALUE;
        (void)snprintf(what, sizeof what, "is %.*g", precision, actual);
    }
    if (kind == WRONG_VALUE && isfinite(exact)) {
        add_phrase(what, sizeof what, "%.3g ulp off", fabs(ulp_distance(actual, exact, dtype)));
    }
    set_fault(&j->fault, kind,
              "%s %s; expected %.*g, and %.*g to %.*g would pass (%" PRId64 " of %" PRId64
              " elements fail)",
              name.text, what, precision, exact, precision, rms_round(e->low[r][index], dtype),
              precision, rms_round(e->high[r][index], dtype), count, count_of(j->spec, r));
    char *traits = j->fault.traits;
    add_phrase(traits, sizeof j->fault.traits, "%s fails", role_names[r]);
    if (kind != WRONG_VALUE) return;
    add_phrase(traits, sizeof j->fault.traits, "%s",
               fabs(actual) < fabs(exact) ? "too near zero" : "too far from zero");
}

static rms_status judge_values(judge *j) {
    const spec *s = j->spec;
    expectation e = {0};
    const rms_status status =
        expect(j->reference, s, &j->inputs, &j->outputs, j->promises & RMS_PROMISE_ACCURATE, &e);
    /* The sum comes first: y is judged from it. */
    static const role order[] = {SUM, Y, DX, DWEIGHT};
    for (int k = 0; k < LENGTH(order) && !status && !j->fault.kind; k++) {
        const role r = order[k];
        const rms_dtype dtype = s->dtypes[r];
        int64_t first = 0, count = 0;
        for (int64_t i = count_of(s, r) - 1; i >= 0; i--) {
            const double actual = rms_load(j->outputs.of[r], dtype, i);
            const bool unwritten =
                isnan(actual) && load_bits(j->outputs.of[r], dtype, i) == poison(dtype, r);
            if (!unwritten && within_bounds(&e, r, dtype, i, actual)) continue;
            first = i;
            count++;
        }
        if (count > 0) report_value(j, &e, r, first, count);
    }
    free_expectation(&e);
    return status;
}

/* Runs `other`, whose rows are the case's from `first_row` on, and demands the same bits. */
static rms_status judge_rerun(judge *j, rms_device *device, const spec *other, int64_t first_row,
                              fault_kind kind, const char *who) {
    const int64_t skipped = first_row * other->width;
    arrays inputs = j->inputs, outputs = {0};
    for (role r = X; r < Y; r++) {
        if (inputs.of[r] && !is_one_row(r))
            inputs.of[r] = (char *)inputs.of[r] + skipped * rms_dtype_size(other->dtypes[r]);
    }
    const rms_status status = run_trial(device, other, &inputs, &outputs, &j->fault);
    for (role r = Y; r <= DWEIGHT && !status; r++) {
        const rms_dtype dtype = other->dtypes[r];
        const void *ours = j->outputs.of[r], *theirs = outputs.of[r];
        for (int64_t i = 0, count = count_of(other, r); i < count && !j->fault.kind; i++) {
            if (canonical_bits(ours, dtype, skipped + i) == canonical_bits(theirs, dtype, i))
                continue;
            set_fault(&j->fault, kind,
                      "%s is %.*g (%#" PRIx64 "), but %s gives %.*g (%#" PRIx64 ")",
                      name_at(other, r, skipped + i).text, digits(dtype),
                      rms_load(ours, dtype, skipped + i), load_bits(ours, dtype, skipped + i), who,
                      digits(dtype), rms_load(theirs, dtype, i), load_bits(theirs, dtype, i));
            add_phrase(j->fault.traits, sizeof j->fault.traits, "%s fails", role_names[r]);
        }
    }
    free_arrays(&outputs);
    return status;
}

static rms_status judge_bits(judge *j) {
    const spec *s = j->spec;
    if (!j->cpu) return judge_rerun(j, j->device, s, 0, UNREPEATABLE, "the same call again");
    /* Equal to cpu's bits means repeatable, and blind to layout and mode. */
    spec plain = plain_spec(*s);
    rms_status status = has_f64(s)
                            ? judge_rerun(j, j->device, &plain, 0, OTHER_BITS, "a packed call")
                            : judge_rerun(j, j->cpu, &plain, 0, OTHER_BITS, "cpu");
    const int64_t rows = row_count(s);
    if (status || j->fault.kind || rows < 2 || !(s->dtypes[Y] || s->dtypes[DX])) return status;
    plain.outer[0] = plain.outer[1] = plain.outer[2] = 1;
    plain.dtypes[DWEIGHT] = RMS_DTYPE_NONE;
    plain.accumulate = false;
    const int64_t row = (int64_t)(mix(s->seed) % (uint64_t)rows);
    return judge_rerun(j, j->device, &plain, row, BATCH_DEPENDENT, "that row alone");
}

/* Cases that not every backend with the same bits can run stay out. */
static uint64_t fingerprint(const spec *s, const arrays *outputs) {
    if (has_f64(s) || s->layouts[X] == FAR) return 0;
    uint64_t hash = s->seed;
    for (role r = Y; r <= DWEIGHT; r++) {
        for (int64_t i = 0, count = count_of(s, r); i < count; i++)
            hash = mix(hash + canonical_bits(outputs->of[r], s->dtypes[r], i) + 1);
    }
    return hash;
}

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

static void list_inputs(const judge *j, char text[RMS_CASE_TEXT]) {
    const spec *s = j->spec;
    for (role r = X; r <= DWEIGHT && row_count(s) > 0 && count_of(s, X) <= 4; r++) {
        if (!j->inputs.of[r]) continue;
        char values[RMS_CASE_TEXT] = "";
        for (int64_t i = 0; i < count_of(s, r); i++)
            add_phrase(values, sizeof values, "%.7g", rms_load(j->inputs.of[r], s->dtypes[r], i));
        add_phrase(text, RMS_CASE_TEXT, "%s [%s]", role_names[r], values);
    }
}

static void record_failure(const judge *j, rms_conform_report *report) {
    const spec *s = j->spec;
    const fault *f = &j->fault;
    report->failed++;
    const bool by_value = f->kind == WRONG_VALUE || f->kind == UNEXPECTED_NAN;
    if (s->title && by_value && report->failed_example_count < RMS_MAX_EXAMPLES)
        report->failed_examples[report->failed_example_count++] = s->title;

    rms_finding *finding = report->findings, *end = finding + report->finding_count;
    char traits[sizeof finding->shared] = "";
    add_phrase(traits, sizeof traits, "%s", report->case_text);
    if (s->dtypes[WEIGHT]) add_phrase(traits, sizeof traits, "with a weight");
    if (s->width % 8 != 0) add_phrase(traits, sizeof traits, "width not a multiple of 8");
    if (rms_dtype_size(s->dtypes[X]) == 2) add_phrase(traits, sizeof traits, "x of 16 bits");
    if (row_count(s) > 1) add_phrase(traits, sizeof traits, "several rows");
    add_phrase(traits, sizeof traits, "%s", f->traits);

    while (finding < end && finding->fault != fault_names[f->kind]) finding++;
    if (finding == end) {
        *finding = (rms_finding){.fault = fault_names[f->kind], .case_number = report->case_number};
        memcpy(finding->case_text, report->case_text, sizeof finding->case_text);
        memcpy(finding->detail, f->detail, sizeof finding->detail);
        memcpy(finding->shared, traits, sizeof finding->shared);
        list_inputs(j, finding->inputs);
        report->finding_count++;
    }
    keep_shared_phrases(finding, traits);
    finding->cases++;
}

static rms_status run_case(judge j, rms_conform_report *report) {
    const spec *s = j.spec;
    const uint32_t needed = (s->fill >= EXTREME_X ? RMS_PROMISE_FULL_RANGE : 0) |
                            (s->mode != DEFAULT_MODE ? RMS_PROMISE_SAME_BITS : 0);
    if (needed & ~j.promises) {
        report->unsupported++;
        return RMS_OK;
    }
    rms_status status = draw_inputs(s, &j.inputs), call = RMS_OK;
    if (!status) call = run_trial(j.device, s, &j.inputs, &j.outputs, &j.fault);
    if (!status && !call) report->fingerprint += fingerprint(s, &j.outputs);
    if (!status && !call && !j.fault.kind) status = judge_values(&j);
    if (!status && !call && !j.fault.kind) call = judge_bits(&j);
    if (call && call != RMS_ERROR_UNSUPPORTED)
        set_fault(&j.fault, CALL_FAILED, "%s: %s", rms_status_name(call), rms_last_error());

    if (j.fault.kind) {
        record_failure(&j, report);
    } else if (call) {
        report->unsupported++;
    } else if (!status) {
        report->passed++;
    }
    free_arrays(&j.inputs);
    free_arrays(&j.outputs);
    return status;
}

rms_status rms_conform(rms_device *device, int32_t case_number,
                       void (*starting)(const rms_conform_report *report, void *user), void *user,
                       rms_conform_report *report) {
    if (!device || !report)
        return rms_set_error(RMS_ERROR_ARGUMENT, "rms_conform needs a device and a report");
    judge j = {.device = device, .promises = rms_device_get_info(device)->promises};
    suite all;
    rms_status status = build_suite(&all);
    if (!status && (case_number < 0 || case_number > all.count)) {
        status = rms_set_error(RMS_ERROR_ARGUMENT, "there is no case %d: they run from 1 to %d",
                               case_number, all.count);
    }
    if (!status) status = rms_device_open("reference", &j.reference);
    if (!status && j.promises & RMS_PROMISE_SAME_BITS) status = rms_device_open("cpu", &j.cpu);
    if (!status) *report = (rms_conform_report){.total = case_number ? 1 : all.count};
    bool computed[2] = {false, false}; /* forward, backward; an empty batch reaches neither */
    for (int32_t number = 1; number <= all.count && !status; number++) {
        if (case_number && number != case_number) continue;
        j.spec = &all.specs[number - 1];
        report->case_number = number;
        describe(j.spec, report->case_text);
        if (starting) starting(report, user);
        const int32_t passed_before = report->passed;
        status = run_case(j, report);
        if (report->passed > passed_before && row_count(j.spec) > 0)
            computed[j.spec->dtypes[DY] != RMS_DTYPE_NONE] = true;
    }
    if (!status && report->failed == 0)
        report->conforms = case_number ? report->passed > 0 : computed[0] && computed[1];
    rms_device_release(j.cpu);
    rms_device_release(j.reference);
    rms_free(all.specs);
    return status;
}
