#include "check/conform/arithmetic.h"

#include <inttypes.h>
#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdio.h>

#include "check/cases/phrases.h"
#include "check/compare/bits.h"
#include "check/compare/distance.h"
#include "check/compare/element_name.h"
#include "check/compare/hash.h"
#include "check/conform/fingerprints.h"
#include "check/conform/same_bits.h"
#include "check/oracle/oracle.h"
#include "check/trial/placement.h"
#include "check/trial/trial.h"
#include "common/status.h"

/* --- Values --- */

/* One output of the case, beside what it should be. */
typedef struct judged_output {
    const case_spec *spec;
    rms_role role;
    rms_dtype dtype;
    const void *values;
    const expected_output *expected;
} judged_output;

static bool is_unwritten(const judged_output *output, int64_t index) {
    return load_bits(output->values, output->dtype, index) ==
           poison_bits(output->dtype, output->role);
}

static void report_element(const judged_output *output, int64_t index, int64_t failing_count,
                           backend_fault *fault) {
    const rms_dtype dtype = output->dtype;
    const double actual = rms_load(output->values, dtype, index);
    const double exact = output->expected->exact[index];
    const int digits = significant_digits(dtype);

    fault_kind kind = FAULT_UNWRITTEN_OUTPUT;
    char found[96] = "was never written";
    if (!is_unwritten(output, index)) {
        kind = isnan(actual) ? FAULT_NAN_OUTPUT : FAULT_WRONG_VALUE;
        (void)snprintf(found, sizeof found, "is %.*g", digits, actual);
    }
    if (kind == FAULT_WRONG_VALUE && isfinite(exact))
        add_phrase(found, sizeof found, "%.3g ulp off", fabs(ulp_distance(actual, exact, dtype)));

    const int64_t width = output->spec->width;
    const operand_shape shape = shape_of(output->spec, output->role);
    set_fault(fault, kind,
              "%s %s; expected %.*g, and %.*g to %.*g would pass (%" PRId64 " of %" PRId64
              " elements fail)",
              name_element(output->role, shape.is_flat, index / width, index % width).text, found,
              digits, exact, digits, rms_round(output->expected->low[index], dtype), digits,
              rms_round(output->expected->high[index], dtype), failing_count, shape.elements);
    add_phrase(fault->traits, sizeof fault->traits, "%s fails", role_name(output->role));
    if (kind == FAULT_WRONG_VALUE) {
        add_phrase(fault->traits, sizeof fault->traits, "%s",
                   fabs(actual) < fabs(exact) ? "too near zero" : "too far from zero");
    }
}

static void judge_output(const case_spec *spec, rms_role role, const host_arrays *outputs,
                         const expectation *expected, backend_fault *fault) {
    if (fault->kind || !has_operand(spec, role)) return;
    const judged_output output = {.spec = spec,
                                  .role = role,
                                  .dtype = dtype_of(spec, role),
                                  .values = outputs->of[role],
                                  .expected = &expected->of[role]};
    const int64_t elements = shape_of(spec, role).elements;
    int64_t first_failing = 0, failing_count = 0;
    for (int64_t i = 0; i < elements; i++) {
        const double actual = rms_load(output.values, output.dtype, i);
        /* Poison is a NaN, so the bounds would let it pass wherever the right result is one. */
        const bool is_poison = isnan(actual) && is_unwritten(&output, i);
        if (!is_poison && is_within_bounds(output.expected, i, output.dtype, actual)) continue;
        if (failing_count++ == 0) first_failing = i;
    }
    if (failing_count > 0) report_element(&output, first_failing, failing_count, fault);
}

static rms_status judge_values(const test_subject *subject, rms_device *reference,
                               const case_spec *spec, const host_arrays *inputs,
                               const host_arrays *outputs, backend_fault *fault) {
    SCOPED(expectation) expected = {0};
    TRY(expect_results(reference, spec, inputs, outputs, subject->info->promises, &expected));
    /* The sum comes first, since y's bounds are computed from it. */
    judge_output(spec, RMS_SUM, outputs, &expected, fault);
    EACH_OUTPUT (role) {
        if (role != RMS_SUM) judge_output(spec, role, outputs, &expected, fault);
    }
    return RMS_OK;
}

/* `failed` is a case whose values were wrong. If it is in place, this runs it again with separate
 * outputs, to tell a fault in the formula from an input that was overwritten too soon. */
static bool fails_only_in_place(const test_subject *subject, rms_device *reference,
                                const case_spec *failed, const host_arrays *inputs) {
    case_spec separate = *failed;
    bool is_in_place = false;
    EACH_CASE_OUTPUT (role, failed) {
        if (failed->operands[role].overwrites) is_in_place = true;
        separate.operands[role].overwrites = RMS_NO_ROLE;
    }
    if (!is_in_place) return false;

    SCOPED(host_arrays) outputs = {0};
    backend_fault fault = {0};
    rms_status status = run_trial(subject->device, &separate, inputs, &outputs, &fault);
    if (status == RMS_OK && !fault.kind)
        status = judge_values(subject, reference, &separate, inputs, &outputs, &fault);
    return status == RMS_OK && !fault.kind;
}

/* --- Bits --- */

/* A second call, which must give the bits of the first. */
typedef struct rerun {
    rms_device *device;
    case_spec spec;
    const char *description;
    fault_kind if_it_differs;
} rerun;

static rms_status compare_with_rerun(rerun again, const host_arrays *inputs,
                                     const host_arrays *outputs, backend_fault *fault) {
    SCOPED(host_arrays) other_outputs = {0};
    TRY(run_trial(again.device, &again.spec, inputs, &other_outputs, fault));
    require_same_bits(&again.spec, outputs, &other_outputs, again.description, again.if_it_differs,
                      fault);
    return RMS_OK;
}

/* Having cpu's bits shows more than being repeatable: they do not depend on the layout or the mode.
 * f64 has no specified bits, so there the device is only held to its own on the plain case. */
static rerun second_call(const test_subject *subject, const case_spec *spec) {
    if (!subject->cpu)
        return (rerun){subject->device, *spec, "the same call again", FAULT_NOT_REPEATABLE};
    if (has_f64(spec))
        return (rerun){subject->device, plain_case(*spec), "a packed call", FAULT_OTHER_BITS};
    return (rerun){subject->cpu, plain_case(*spec), "cpu", FAULT_OTHER_BITS};
}

/* A reduced output depends on the other rows, so it is left out of this comparison. */
static rms_status compare_with_one_row(test_subject *subject, const case_spec *spec,
                                       const host_arrays *inputs, const host_arrays *outputs) {
    const int64_t row = (int64_t)(mix_bits(spec->seed) % (uint64_t)row_count(spec));
    case_spec one_row = piece_of_case(plain_case(*spec), row, 1);
    one_row.options.accumulate = false;
    bool has_output = false;
    EACH_CASE_OUTPUT (role, spec) {
        if (is_reduced(role)) one_row = without_operand(one_row, role);
        if (!is_reduced(role)) has_output = true;
    }
    if (!has_output) return RMS_OK;
    const host_arrays row_inputs = arrays_at_row(spec, inputs, row);
    const host_arrays row_outputs = arrays_at_row(spec, outputs, row);
    const rerun alone = {subject->device, one_row, "that row alone", FAULT_DEPENDS_ON_BATCH};
    return compare_with_rerun(alone, &row_inputs, &row_outputs, &subject->fault);
}

static rms_status judge_bits(test_subject *subject, const case_spec *spec,
                             const host_arrays *inputs, const host_arrays *outputs) {
    TRY(compare_with_rerun(second_call(subject, spec), inputs, outputs, &subject->fault));
    if (subject->fault.kind || !subject->cpu || row_count(spec) < 2) return RMS_OK;
    return compare_with_one_row(subject, spec, inputs, outputs);
}

rms_status judge_arithmetic(test_subject *subject, rms_device *reference, const case_spec *spec,
                            const host_arrays *inputs) {
    backend_fault *fault = &subject->fault;
    SCOPED(host_arrays) outputs = {0};
    const rms_status status = run_trial(subject->device, spec, inputs, &outputs, fault);
    if (status) return failure_to_fault(status, fault);
    subject->output_hash = hash_outputs(spec, &outputs);
    if (fault->kind) return RMS_OK;
    TRY(judge_values(subject, reference, spec, inputs, &outputs, fault));
    if (fault->kind) {
        fault->is_only_in_place = fails_only_in_place(subject, reference, spec, inputs);
        return RMS_OK;
    }
    return failure_to_fault(judge_bits(subject, spec, inputs, &outputs), fault);
}
