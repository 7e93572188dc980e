/* Takes a backend's devices through the cases, and keeps the count and the fingerprints. */
#include "check/conform/conform.h"

#include <stdio.h>

enum { MOST_DEVICES = 16, FEATURES = 64 };

/* What one device did with the cases that it declares, in one direction. */
typedef struct record {
    uint64_t shown;                  /* the features of those that it computed */
    int32_t first_refusal[FEATURES]; /* a case with that feature, or 0 */
} record;

typedef struct run {
    rms_conform_args args;
    suite all;
    rms_device *reference, *cpu, *devices[MOST_DEVICES]; /* the first is the caller's */
    int device_count;
    record records[MOST_DEVICES][2];
    rms_conform_report report;

    /* These are about the first device. */
    uint64_t hashes[FEATURES];
    int32_t cases_left[FEATURES];
} run;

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

static void add_to_fingerprints(run *r, const spec *s, uint64_t hash) {
    if (s && !is_fingerprinted(s)) return;
    r->report.fingerprint += hash;
    const int feature = s ? feature_shown(s) : -1;
    if (feature < 0) return;
    r->hashes[feature] += hash;
    if (--r->cases_left[feature] == 0) r->report.feature_fingerprints[feature] = r->hashes[feature];
}

/* The cases of arithmetic come first, so each number has either a spec or a contract's case. */
static const spec *spec_of(const run *r, int32_t number) {
    return number <= r->all.count ? &r->all.specs[number - 1] : NULL;
}

static const contract_case *contract_of(const run *r, int32_t number) {
    return &contract_cases[number - r->all.count - 1];
}

static bool is_quick(const run *r, int32_t number) {
    const spec *s = spec_of(r, number);
    if (!s) return !(contract_of(r, number)->needs & SLOW);
    return s->title || s->fill == TINY ||
           (count_of(s, RMS_X) <= 1 << 14 && mix_bits(s->seed + 1) % 8 == 0);
}

static bool is_chosen(const run *r, int32_t number, int index) {
    const bool on_host = rms_device_location(r->devices[0]).memory == RMS_MEMORY_HOST;
    const unsigned needs = spec_of(r, number) ? 0 : contract_of(r, number)->needs;
    if ((needs & ON_A_DEVICE && on_host) || (needs & BESIDE_ANOTHER && r->device_count == 1))
        return false;
    if (r->args.case_number) return number == r->args.case_number;
    return (index == 0 && !r->args.quick) || is_quick(r, number);
}

static subject subject_of(const run *r, int index) {
    static const rms_dtype dtypes[] = {RMS_F64, RMS_F16, RMS_BF16, RMS_F32};
    subject it = {.device = r->devices[index], .dtype = RMS_F32};
    const rms_device_info *info = rms_device_get_info(it.device);
    if (r->device_count > 1) it.other = r->devices[(index + 1) % r->device_count];
    if (info->promises & RMS_PROMISE_SAME_BITS) it.cpu = r->cpu;
    for (int i = 0; i < LENGTH(dtypes); i++)
        if (info->features & rms_dtype_feature(dtypes[i])) it.dtype = dtypes[i];
    it.slots = rms_device_backend(it.device, &it.state);
    return it;
}

/* The core serves groups for any backend, and only the host's memory can be mapped sparsely. */
static bool is_declared(const subject *it, const spec *s) {
    const rms_device_info *info = rms_device_get_info(it->device);
    const bool on_host = rms_device_location(it->device).memory == RMS_MEMORY_HOST;
    return !(features_of(s) & ~(info->features | RMS_FEATURE_GROUPS)) &&
           !(promises_needed(s) & ~info->promises) && (on_host || s->arranged[RMS_X] != FAR);
}

static rms_status run_contract(run *r, subject *it, const contract_case *one) {
    if (one->needs & WITH_HOLDS && !(it->slots->hold_stream && it->slots->create_stream)) {
        r->report.streams_untested = true;
        return RMS_ERROR_UNSUPPORTED;
    }
    if (one->needs & WITH_SAME_BITS && !it->cpu) return RMS_ERROR_UNSUPPORTED;
    return blame_call(one->run(it, one->variant), &it->fault);
}

static void note_outcome(record *its, int32_t number, const spec *s, bool refused) {
    const uint64_t features = leading_features(s);
    if (!refused && row_count(s) > 0) its->shown |= features; /* no rows reach no backend */
    for (int bit = 0; refused && bit < FEATURES; bit++) {
        if (features >> bit & 1 && !its->first_refusal[bit]) its->first_refusal[bit] = number;
    }
}

static rms_status run_case(run *r, int index) {
    rms_conform_report *report = &r->report;
    const spec *s = spec_of(r, report->case_number);
    subject it = subject_of(r, index);
    arrays inputs = {0};
    const bool is_tried = s && is_declared(&it, s);
    const rms_status status = is_tried ? judge_case(&it, r->reference, s, &inputs)
                              : s      ? RMS_ERROR_UNSUPPORTED
                                       : run_contract(r, &it, contract_of(r, report->case_number));
    const bool is_refused = is_tried && status == RMS_ERROR_UNSUPPORTED && !it.fault.kind;
    if (index == 0 && it.hash) add_to_fingerprints(r, s, it.hash);
    if (is_tried)
        note_outcome(&r->records[index][direction_of(s)], report->case_number, s, is_refused);
    if (it.fault.kind) {
        report->failed++;
        record_fault(report, &it.fault, s, &inputs);
    } else {
        report->passed += status == RMS_OK;
        report->unsupported += status == RMS_ERROR_UNSUPPORTED;
        report->refused += is_refused;
    }
    free_arrays(&inputs);
    return status == RMS_ERROR_UNSUPPORTED ? RMS_OK : status;
}

static void name_case(run *r, int32_t number, int index) {
    char *text = r->report.case_text;
    r->report.case_number = number;
    *text = '\0';
    if (spec_of(r, number)) {
        describe(spec_of(r, number), text);
    } else {
        add_phrase(text, RMS_CASE_TEXT, "%s", contract_of(r, number)->text);
    }
    if (index > 0) add_phrase(text, RMS_CASE_TEXT, "on %s", rms_device_name(r->devices[index]));
}

/* A backend may refuse calls past a limit of its own, but not all that have a declared feature. */
static void find_empty_features(run *r, int index, rms_direction direction) {
    const record *its = &r->records[index][direction];
    for (int bit = 0; bit < FEATURES; bit++) {
        const int32_t number = its->first_refusal[bit];
        if (!number || its->shown >> bit & 1) continue;
        fault f = {0};
        set_fault(&f, REFUSED, "it declares %s, but refused every %s that has it",
                  rms_feature_name(UINT64_C(1) << bit), direction ? "backward" : "forward");
        name_case(r, number, index);
        record_fault(&r->report, &f, NULL, NULL);
    }
}

static void conclude(run *r) {
    const bool computes = r->records[0][RMS_FORWARD].shown && r->records[0][RMS_BACKWARD].shown;
    for (int i = 0; computes && i < 2 * r->device_count; i++) find_empty_features(r, i / 2, i % 2);
    r->report.conforms =
        r->report.finding_count == 0 && (r->args.case_number ? r->report.passed > 0 : computes);
}

static rms_status open_devices(run *r) {
    r->devices[r->device_count++] = r->args.device;
    for (int32_t index = 0; r->args.every_device && r->device_count < MOST_DEVICES; index++) {
        if (index == rms_device_location(r->args.device).index) continue;
        const rms_status status =
            rms_device_open_beside(r->args.device, index, &r->devices[r->device_count]);
        if (status == RMS_ERROR_NOT_FOUND) break;
        if (status)
            return rms_set_error(status, "%s; name an index to test one device alone",
                                 rms_last_error());
        r->device_count++;
    }
    r->report.devices = r->device_count;
    for (int i = 0; i < r->device_count && !r->cpu; i++) {
        if (rms_device_get_info(r->devices[i])->promises & RMS_PROMISE_SAME_BITS)
            TRY(rms_device_open("cpu", &r->cpu));
    }
    return rms_device_open("reference", &r->reference);
}

static rms_status run_all(run *r, rms_conform_report *theirs, size_t their_size) {
    TRY(build_suite(&r->all));
    const int32_t last = r->all.count + contract_case_count;
    if (r->args.case_number < 0 || r->args.case_number > last)
        return rms_set_error(RMS_ERROR_ARGUMENT, "there is no case %d: they run from 1 to %d",
                             r->args.case_number, last);
    TRY(open_devices(r));
    for (int32_t number = 1; number <= last; number++) {
        const spec *s = spec_of(r, number);
        if (s && is_fingerprinted(s) && feature_shown(s) >= 0) r->cases_left[feature_shown(s)]++;
        for (int i = 0; i < r->device_count; i++) r->report.total += is_chosen(r, number, i);
    }
    for (int32_t number = 1; number <= last; number++) {
        for (int i = 0; i < r->device_count; i++) {
            if (!is_chosen(r, number, i)) continue;
            name_case(r, number, i);
            write_struct(theirs, their_size, &r->report, sizeof r->report);
            if (r->args.starting) r->args.starting(theirs, r->args.user);
            TRY(run_case(r, i));
        }
    }
    conclude(r);
    write_struct(theirs, their_size, &r->report, sizeof r->report);
    return RMS_OK;
}

rms_status rms_conform_with_sized(size_t size, const rms_conform_args *args,
                                  rms_conform_report *report) {
    if (!args || !args->device || !report)
        return rms_set_error(RMS_ERROR_ARGUMENT, "rms_conform needs a device and a report");
    run r = {0};
    TRY(rms_struct_read("rms_conform_args", END_OF(rms_conform_args, user), args, args->size,
                        &r.args, sizeof r.args));
    const rms_status status = run_all(&r, report, size);
    for (int i = 1; i < r.device_count; i++) rms_device_release(r.devices[i]);
    rms_device_release(r.cpu);
    rms_device_release(r.reference);
    rms_free(r.all.specs);
    return status;
}
