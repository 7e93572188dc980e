/* One case on one device: its values against the oracle, and its bits against other calls. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "check/conform/conform.h"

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
    const rms_status status = expect(j->reference, s, &j->inputs, &j->outputs, j->promises, &e);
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
    const int64_t row = (int64_t)(mix_bits(s->seed) % (uint64_t)rows);
    return judge_rerun(j, j->device, &plain, row, BATCH_DEPENDENT, "that row alone");
}

static uint64_t hash_of(const spec *s, const arrays *outputs) {
    uint64_t hash = s->seed;
    EACH_OUTPUT (r) {
        for (int64_t i = 0, count = count_of(s, r); i < count; i++)
            hash = mix_bits(hash + canonical_bits(outputs->of[r], s->dtypes[r], i) + 1);
    }
    return hash;
}

rms_status judge_case(subject *it, rms_device *reference, const spec *s, arrays *inputs) {
    TRY(draw_inputs(s, inputs));
    judge j = {.device = it->device,
               .reference = reference,
               .cpu = it->cpu,
               .promises = rms_device_get_info(it->device)->promises,
               .spec = s,
               .inputs = *inputs};
    rms_status ours = RMS_OK, call = run_trial(j.device, s, inputs, &j.outputs, &j.fault);
    if (!call) it->hash = hash_of(s, &j.outputs);
    if (!call && !j.fault.kind) ours = judge_values(&j);
    if (!ours && !call && !j.fault.kind) call = judge_bits(&j);
    it->fault = j.fault;
    free_arrays(&j.outputs);
    return ours ? ours : blame_call(call, &it->fault);
}
