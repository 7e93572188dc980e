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

typedef struct tally {
    rms_conform_report report;
    uint64_t hashes[64]; /* these two are by feature */
    int32_t cases_left[64];
} tally;

static int digits(rms_dtype dtype) { return dtype == RMS_F64 ? 17 : 9; }

static element_name name_at(const spec *s, rms_role r, int64_t index) {
    return name_element(r, index / s->width, index % s->width);
}

static void report_value(judge *j, const expectation *e, rms_role r, int64_t index, int64_t count) {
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
    add_phrase(traits, sizeof j->fault.traits, "%s fails", name_of(r));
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
    EACH_OUTPUT (listed) {
        const rms_role r = listed == RMS_Y ? RMS_SUM : listed == RMS_SUM ? RMS_Y : listed;
        if (status || j->fault.kind) break;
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
    EACH_ROLE (r) {
        if (inputs.of[r] && !is_one_row(r))
            inputs.of[r] = (char *)inputs.of[r] + skipped * rms_dtype_size(other->dtypes[r]);
    }
    const rms_status status = run_trial(device, other, &inputs, &outputs, &j->fault);
    EACH_OUTPUT (r) {
        const rms_dtype dtype = other->dtypes[r];
        const void *ours = j->outputs.of[r], *theirs = outputs.of[r];
        for (int64_t i = 0, count = count_of(other, r); i < count && !status && !j->fault.kind;
             i++) {
            if (canonical_bits(ours, dtype, skipped + i) == canonical_bits(theirs, dtype, i))
                continue;
            set_fault(&j->fault, kind,
                      "%s is %.*g (%#" PRIx64 "), but %s gives %.*g (%#" PRIx64 ")",
                      name_at(other, r, skipped + i).text, digits(dtype),
                      rms_load(ours, dtype, skipped + i), load_bits(ours, dtype, skipped + i), who,
                      digits(dtype), rms_load(theirs, dtype, i), load_bits(theirs, dtype, i));
            add_phrase(j->fault.traits, sizeof j->fault.traits, "%s fails", name_of(r));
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
    if (status || j->fault.kind || rows < 2 || !(s->dtypes[RMS_Y] || s->dtypes[RMS_DX]))
        return status;
    plain.outer[0] = plain.outer[1] = plain.outer[2] = 1;
    plain.dtypes[RMS_DWEIGHT] = RMS_DTYPE_NONE;
    plain.options[RMS_ACCUMULATE] = false;
    const int64_t row = (int64_t)(mix(s->seed) % (uint64_t)rows);
    return judge_rerun(j, j->device, &plain, row, BATCH_DEPENDENT, "that row alone");
}

static uint32_t promises_needed(const spec *s) {
    return (s->fill >= EXTREME_X ? RMS_PROMISE_FULL_RANGE : 0) |
           (s->mode != DEFAULT_MODE ? RMS_PROMISE_SAME_BITS : 0);
}

/* The one feature whose fingerprint a case counts in, or -1. Options count in f32 alone and dtypes
 * with no option, so that a device needs no other feature, nor a promise, to be compared on one. */
static int feature_shown(const spec *s) {
    uint64_t features = features_of(s);
    if (features & RMS_FEATURE_MIXED_DTYPES)
        features &= ~(uint64_t)(RMS_FEATURE_BF16 | RMS_FEATURE_F16);
    if (features != RMS_FEATURE_F32) features &= ~(uint64_t)RMS_FEATURE_F32;
    return s->in_total_only || promises_needed(s) || features & (features - 1)
               ? -1
               : __builtin_ctzll(features);
}

/* Cases that not every backend with the same bits can run stay out. */
static bool is_fingerprinted(const spec *s) { return !has_f64(s) && s->arranged[RMS_X] != FAR; }

static void add_to_fingerprints(const spec *s, const arrays *outputs, tally *sum) {
    uint64_t hash = s->seed;
    EACH_OUTPUT (r) {
        for (int64_t i = 0, count = count_of(s, r); i < count; i++)
            hash = mix(hash + canonical_bits(outputs->of[r], s->dtypes[r], i) + 1);
    }
    sum->report.fingerprint += hash;
    const int feature = feature_shown(s);
    if (feature < 0) return;
    sum->hashes[feature] += hash;
    if (--sum->cases_left[feature] == 0)
        sum->report.feature_fingerprints[feature] = sum->hashes[feature];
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
    for (rms_role r = RMS_X; r < RMS_ROLES && row_count(s) > 0 && count_of(s, RMS_X) <= 4; r++) {
        if (!j->inputs.of[r]) continue;
        char values[RMS_CASE_TEXT] = "";
        for (int64_t i = 0; i < count_of(s, r); i++)
            add_phrase(values, sizeof values, "%.7g", rms_load(j->inputs.of[r], s->dtypes[r], i));
        add_phrase(text, RMS_CASE_TEXT, "%s [%s]", name_of(r), values);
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
    if (s->dtypes[RMS_WEIGHT]) add_phrase(traits, sizeof traits, "with a weight");
    if (s->width % 8 != 0) add_phrase(traits, sizeof traits, "width not a multiple of 8");
    if (rms_dtype_size(s->dtypes[RMS_X]) == 2) add_phrase(traits, sizeof traits, "x of 16 bits");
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

static rms_status run_case(judge j, tally *sum) {
    rms_conform_report *report = &sum->report;
    const spec *s = j.spec;
    if (promises_needed(s) & ~j.promises) {
        report->unsupported++;
        return RMS_OK;
    }
    rms_status status = draw_inputs(s, &j.inputs), call = RMS_OK;
    if (!status) call = run_trial(j.device, s, &j.inputs, &j.outputs, &j.fault);
    if (!status && !call && is_fingerprinted(s)) add_to_fingerprints(s, &j.outputs, sum);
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

rms_status rms_conform_sized(size_t size, rms_device *device, int32_t case_number,
                             void (*starting)(const rms_conform_report *report, void *user),
                             void *user, rms_conform_report *report) {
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
    tally sum = {.report.total = case_number ? 1 : all.count};
    for (int32_t i = 0; i < all.count && !status; i++) {
        const int feature = is_fingerprinted(&all.specs[i]) ? feature_shown(&all.specs[i]) : -1;
        if (feature >= 0) sum.cases_left[feature]++;
    }
    bool computed[2] = {false, false}; /* by direction; an empty batch reaches neither */
    for (int32_t number = 1; number <= all.count && !status; number++) {
        if (case_number && number != case_number) continue;
        j.spec = &all.specs[number - 1];
        sum.report.case_number = number;
        describe(j.spec, sum.report.case_text);
        give_report(report, size, &sum.report, sizeof sum.report);
        if (starting) starting(report, user);
        const int32_t passed_before = sum.report.passed;
        status = run_case(j, &sum);
        if (sum.report.passed > passed_before && row_count(j.spec) > 0)
            computed[direction_of(j.spec)] = true;
    }
    if (!status && sum.report.failed == 0)
        sum.report.conforms = case_number ? sum.report.passed > 0 : computed[0] && computed[1];
    if (!status) give_report(report, size, &sum.report, sizeof sum.report);
    rms_device_release(j.cpu);
    rms_device_release(j.reference);
    rms_free(all.specs);
    return status;
}

rms_status(rms_conform)(rms_device *device, int32_t case_number,
                        void (*starting)(const rms_conform_report *report, void *user), void *user,
                        rms_conform_report *report) {
    return rms_conform_sized(RMS_END_OF(rms_conform_report, failed_examples), device, case_number,
                             starting, user, report);
}
