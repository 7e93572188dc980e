/* What the cases of the contract share. */
#include "check/conform/contract/contract.h"

spec small_spec(const subject *it, rms_direction direction, uint32_t seed) {
    spec s = (direction == RMS_FORWARD ? forward_spec : backward_spec)(it->dtype, 3, 64 + 8 * seed);
    s.seed = seed;
    return s;
}

void expect_same(const spec *s, const arrays *expected, const arrays *actual, fault_kind kind,
                 const char *when, fault *f) {
    EACH_OUTPUT (r) {
        const rms_dtype dtype = s->dtypes[r];
        for (int64_t i = 0; i < count_of(s, r) && !f->kind; i++) {
            if (canonical_bits(expected->of[r], dtype, i) !=
                canonical_bits(actual->of[r], dtype, i))
                set_fault(f, kind, "%s is %.9g %s, and otherwise %.9g",
                          name_element(r, i / s->width, i % s->width).text,
                          rms_load(actual->of[r], dtype, i), when,
                          rms_load(expected->of[r], dtype, i));
        }
    }
}

rms_status slot_status(rms_status status, const rms_error *error) {
    if (!status) return RMS_OK;
    return rms_set_error(RMS_ERROR_DEVICE, "%.*s", (int)sizeof error->message, error->message);
}

rms_status blame_call(rms_status status, fault *f) {
    if (!status || status == RMS_ERROR_UNSUPPORTED) return status;
    set_fault(f, CALL_FAILED, "%s: %s", rms_status_name(status), rms_last_error());
    return RMS_OK;
}
