/* rms_conform_with, which takes a backend's devices through the cases and keeps the report.
 *
 * There are two kinds of case. An arithmetic case makes a call and judges its outputs. A contract
 * case tests what else plugin.h requires, about memory, streams and threads.
 *
 * Cases are numbered from 1. The arithmetic ones come first, from the smallest to the largest. A
 * case has the same number on every device, so that a finding can be replayed. */
#include <rmsnorm/check.h>

#include "check/cases/describe.h"
#include "check/cases/inputs.h"
#include "check/cases/phrases.h"
#include "check/cases/suite.h"
#include "check/compare/hash.h"
#include "check/conform/arithmetic.h"
#include "check/conform/contract/contract.h"
#include "check/conform/diagnosis.h"
#include "check/conform/findings.h"
#include "check/conform/fingerprints.h"
#include "check/conform/subject.h"
#include "common/private_api.h"
#include "common/scoped.h"
#include "common/status.h"
#include "common/structs.h"

enum { MAX_DEVICES = 16 };

/* A backend may refuse calls past a limit of its own, but not all that have a feature which it
 * declares. This records what one device did in one direction. */
typedef struct feature_record {
    uint64_t computed;                   /* These features were in a case that it did not refuse. */
    int32_t first_refusal[FEATURE_BITS]; /* For each feature, this is a case's number or 0. */
} feature_record;

typedef struct tested_device {
    rms_device *device;
    feature_record by_direction[2];
} tested_device;

typedef struct conform_run {
    rms_conform_args args;
    case_list suite;
    rms_device *reference;
    rms_device *cpu; /* This is open only if some device promises its bits. */

    /* The first device is the caller's. It alone gets every case, and has fingerprints. */
    tested_device devices[MAX_DEVICES];
    int device_count;
    partial_fingerprints fingerprints;
    uint32_t examined_faults[2]; /* For each direction, this has a bit for each fault_kind. */

    /* The caller's report may be of another version, so this one is copied there as it changes. */
    rms_conform_report report;
} conform_run;

static void release_conform_run(conform_run *run) {
    for (int i = 1; i < run->device_count; i++) rms_device_release(run->devices[i].device);
    rms_device_release(run->cpu);
    rms_device_release(run->reference);
    release_case_list(&run->suite);
}

/* --- Devices --- */

static rms_status open_other_devices(conform_run *run) {
    const rms_device *first = run->args.device;
    for (int32_t index = 0; run->device_count < MAX_DEVICES; index++) {
        if (index == rms_device_location(first).index) continue;
        const rms_status status =
            rms_device_open_beside(first, index, &run->devices[run->device_count].device);
        if (status == RMS_ERROR_NOT_FOUND) break;
        if (status)
            return FAIL(status, "%s; to test one device alone, name it as BACKEND:INDEX",
                        rms_last_error());
        run->device_count++;
    }
    return RMS_OK;
}

static rms_status open_devices(conform_run *run) {
    run->devices[run->device_count++].device = run->args.device;
    if (run->args.every_device) TRY(open_other_devices(run));
    run->report.devices = run->device_count;
    for (int i = 0; i < run->device_count && !run->cpu; i++) {
        if (rms_device_get_info(run->devices[i].device)->promises & RMS_PROMISE_SAME_BITS)
            TRY(rms_device_open("cpu", &run->cpu));
    }
    return rms_device_open("reference", &run->reference);
}

static test_subject subject_at(const conform_run *run, int device_index) {
    const int next_index = (device_index + 1) % run->device_count;
    rms_device *other = next_index != device_index ? run->devices[next_index].device : NULL;
    return subject_for(run->devices[device_index].device, run->cpu, other);
}

/* --- Which cases run --- */

/* Exactly one of the two pointers is not NULL. */
typedef struct numbered_case {
    int32_t number;
    const case_spec *spec;
    const contract_case *contract;
} numbered_case;

static int32_t last_number(const conform_run *run) {
    return run->suite.count + contract_case_count;
}

static numbered_case case_numbered(const conform_run *run, int32_t number) {
    if (number <= run->suite.count)
        return (numbered_case){.number = number, .spec = &run->suite.specs[number - 1]};
    return (numbered_case){.number = number,
                           .contract = &contract_cases[number - run->suite.count - 1]};
}

/* A quick run has every worked example (a case with a title), the few cases with subnormals, one in
 * eight of the other small cases, and most of the contract. */
static bool is_quick(numbered_case each) {
    if (each.contract) return !each.contract->is_slow;
    if (each.spec->title || each.spec->values == VALUES_SUBNORMAL) return true;
    return is_small_case(each.spec) && mix_bits(each.spec->seed + 1) % 8 == 0;
}

static bool applies_to(const test_subject *subject, numbered_case each) {
    if (each.contract) return contract_applies(each.contract, subject);
    return each.spec->direction == RMS_FORWARD || subject->has_backward;
}

/* Unless one case was asked for, devices after the first get only the quick cases. A case that is
 * not chosen does not count at all, not even as unsupported. */
static bool is_chosen(const conform_run *run, numbered_case each, int device_index) {
    const test_subject subject = subject_at(run, device_index);
    if (!applies_to(&subject, each)) return false;
    if (run->args.case_number) return each.number == run->args.case_number;
    return (device_index == 0 && !run->args.quick) || is_quick(each);
}

static int32_t count_chosen(const conform_run *run) {
    int32_t count = 0;
    for (int32_t number = 1; number <= last_number(run); number++) {
        for (int i = 0; i < run->device_count; i++) {
            if (is_chosen(run, case_numbered(run, number), i)) count++;
        }
    }
    return count;
}

/* --- Running one case --- */

static void set_current_case(conform_run *run, numbered_case each, int device_index) {
    char *text = run->report.case_text;
    run->report.case_number = each.number;
    *text = '\0';
    if (each.contract) {
        add_phrase(text, RMS_CASE_TEXT, "%s", each.contract->text);
    } else {
        describe_case(each.spec, text);
    }
    if (device_index > 0)
        add_phrase(text, RMS_CASE_TEXT, "on %s",
                   rms_device_name(run->devices[device_index].device));
}

static bool declares_all_for(const test_subject *subject, const case_spec *spec) {
    if (spec->operands[RMS_X].layout == LAYOUT_FAR_ROWS && !subject->is_host) return false;
    return features_suffice(subject->info->features, spec) &&
           !(promises_needed(spec) & ~subject->info->promises);
}

static void record_features(feature_record *record, numbered_case each, bool was_refused) {
    const uint64_t features = features_shown(each.spec);
    if (!was_refused) {
        /* A call with no rows never reaches the backend, so it shows nothing. */
        if (row_count(each.spec) > 0) record->computed |= features;
        return;
    }
    for (int bit = 0; bit < FEATURE_BITS; bit++) {
        if (features >> bit & 1 && !record->first_refusal[bit])
            record->first_refusal[bit] = each.number;
    }
}

static rms_status run_arithmetic_case(conform_run *run, numbered_case each, int device_index,
                                      test_subject *subject, host_arrays *inputs) {
    if (!declares_all_for(subject, each.spec)) return RMS_ERROR_UNSUPPORTED;
    TRY(draw_inputs(each.spec, inputs));
    const rms_status status = judge_arithmetic(subject, run->reference, each.spec, inputs);
    const bool was_refused = status == RMS_ERROR_UNSUPPORTED && !subject->fault.kind;
    if (was_refused) run->report.refused++;
    record_features(&run->devices[device_index].by_direction[each.spec->direction], each,
                    was_refused);
    return status;
}

static rms_status run_contract_case(conform_run *run, const contract_case *contract,
                                    test_subject *subject) {
    if (contract->holds_a_stream && !can_hold_streams(subject)) {
        run->report.streams_untested = true;
        return RMS_ERROR_UNSUPPORTED;
    }
    return failure_to_fault(contract->check(subject, &contract->settings), &subject->fault);
}

/* Finding a cause takes far longer than running a case. So it is tried only once for each kind of
 * fault in each direction. */
static rms_status look_for_cause(conform_run *run, const case_spec *spec, test_subject *subject) {
    uint32_t *examined = &run->examined_faults[spec->direction];
    const fault_kind kind = subject->fault.kind;
    if (*examined >> kind & 1 || !needs_cause(&run->report, kind)) return RMS_OK;
    *examined |= 1U << kind;
    return find_cause(subject->device, run->reference, spec, &subject->fault.cause);
}

/* Fails only if the suite itself cannot go on, as when memory runs out. */
static rms_status run_case(conform_run *run, numbered_case each, int device_index) {
    rms_conform_report *report = &run->report;
    test_subject subject = subject_at(run, device_index);
    SCOPED(host_arrays) inputs = {0};
    const rms_status status = each.contract
                                  ? run_contract_case(run, each.contract, &subject)
                                  : run_arithmetic_case(run, each, device_index, &subject, &inputs);
    if (device_index == 0 && subject.output_hash)
        add_to_fingerprints(&run->fingerprints, each.spec, subject.output_hash, report);
    if (subject.fault.kind) {
        if (each.spec) TRY(look_for_cause(run, each.spec, &subject));
        report->failed++;
        record_fault(report, &subject.fault, each.spec, each.spec ? &inputs : NULL);
    } else if (status == RMS_OK) {
        report->passed++;
    } else if (status == RMS_ERROR_UNSUPPORTED) {
        report->unsupported++;
    }
    return status == RMS_ERROR_UNSUPPORTED ? RMS_OK : status;
}

/* --- The verdict --- */

static void find_features_never_computed(conform_run *run, int device_index,
                                         rms_direction direction) {
    const tested_device *tested = &run->devices[device_index];
    const feature_record *record = &tested->by_direction[direction];
    /* The core serves some features that a device does not declare. */
    const uint64_t missing = rms_device_get_info(tested->device)->features & ~record->computed;
    for (int bit = 0; bit < FEATURE_BITS; bit++) {
        const uint64_t feature = UINT64_C(1) << bit;
        if (!record->first_refusal[bit] || !(missing & feature)) continue;
        backend_fault fault = {0};
        set_fault(&fault, FAULT_REFUSES_DECLARED,
                  "it declares %s, but refused every %s that has it", rms_feature_name(feature),
                  direction_name(direction));
        set_current_case(run, case_numbered(run, record->first_refusal[bit]), device_index);
        record_fault(&run->report, &fault, NULL, NULL);
    }
}

static void conclude(conform_run *run) {
    const feature_record *of_first = run->devices[0].by_direction;
    const bool computes_each_direction =
        of_first[RMS_FORWARD].computed &&
        (of_first[RMS_BACKWARD].computed || !subject_at(run, 0).has_backward);
    /* A backend that refuses a whole direction fails for that, and not once for each feature. */
    for (int i = 0; computes_each_direction && i < run->device_count; i++) {
        find_features_never_computed(run, i, RMS_FORWARD);
        find_features_never_computed(run, i, RMS_BACKWARD);
    }
    const bool ran_enough =
        run->args.case_number ? run->report.passed > 0 : computes_each_direction;
    run->report.conforms = ran_enough && run->report.finding_count == 0;
}

rms_status rms_conform_with_sized(size_t size, const rms_conform_args *args,
                                  rms_conform_report *report) {
    if (!args || !args->device || !report)
        return FAIL(RMS_ERROR_ARGUMENT, "rms_conform_with needs a device and a report");
    SCOPED(conform_run) run = {0};
    TRY(rms_struct_read("rms_conform_args", END_OF(rms_conform_args, user), args, args->size,
                        &run.args, sizeof run.args));
    TRY(build_suite(&run.suite));
    if (run.args.case_number < 0 || run.args.case_number > last_number(&run)) {
        return FAIL(RMS_ERROR_ARGUMENT, "there is no case %d: they run from 1 to %d",
                    run.args.case_number, last_number(&run));
    }
    TRY(open_devices(&run));
    start_fingerprints(&run.fingerprints, &run.suite);
    run.report.total = count_chosen(&run);

    for (int32_t number = 1; number <= last_number(&run); number++) {
        const numbered_case each = case_numbered(&run, number);
        for (int i = 0; i < run.device_count; i++) {
            if (!is_chosen(&run, each, i)) continue;
            /* If the backend now crashes, the caller's report names the case. */
            set_current_case(&run, each, i);
            write_struct(report, size, &run.report, sizeof run.report);
            if (run.args.starting) run.args.starting(report, run.args.user);
            TRY(run_case(&run, each, i));
        }
    }
    conclude(&run);
    write_struct(report, size, &run.report, sizeof run.report);
    return RMS_OK;
}
