#include "check/oracle/bounds.h"

#include <math.h>
#include <rmsnorm/scalar.h>

#include "common/private_api.h"

static void release_output(expected_output *output) {
    rms_free(output->exact);
    rms_free(output->low);
    rms_free(output->high);
    rms_free(output->terms);
    *output = (expected_output){0};
}

void release_expectation(expectation *expected) {
    EACH_OUTPUT (role) release_output(&expected->of[role]);
}

rms_status prepare_expectation(const case_spec *spec, expectation *expected) {
    EACH_CASE_OUTPUT (role, spec) {
        expected_output *output = &expected->of[role];
        if (is_reduced(role) && continues_sums(spec, role)) continue;
        release_output(output);
        /* The one more keeps an array from being NULL if the case has no rows. */
        const size_t count = (size_t)shape_of(spec, role).elements + 1;
        output->exact = rms_allocate(count, sizeof *output->exact);
        output->low = rms_allocate(count, sizeof *output->low);
        output->high = rms_allocate(count, sizeof *output->high);
        if (!output->exact || !output->low || !output->high) return RMS_ERROR_MEMORY;
        if (!is_reduced(role)) continue;
        output->terms = rms_allocate(count, sizeof *output->terms);
        if (!output->terms) return RMS_ERROR_MEMORY;
    }
    return RMS_OK;
}

bool is_within_bounds(const expected_output *output, int64_t index, rms_dtype dtype,
                      double actual) {
    const double exact = output->exact[index], low = output->low[index], high = output->high[index];
    if (isnan(exact)) return isnan(actual);
    if (isnan(actual)) return allows_anything(output, index);
    /* An infinite exact value has no usable range. Most other results pass without any rounding. */
    if (actual == exact || (actual >= low && actual <= high)) return true;
    return actual >= rms_round(low, dtype) && actual <= rms_round(high, dtype);
}
