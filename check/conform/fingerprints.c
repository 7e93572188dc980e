#include "check/conform/fingerprints.h"

#include "check/cases/suite.h"
#include "check/compare/bits.h"
#include "check/compare/hash.h"

enum { NO_FEATURE = -1 };

uint64_t hash_outputs(const case_spec *spec, const host_arrays *outputs) {
    uint64_t hash = spec->seed;
    EACH_CASE_OUTPUT (role, spec) {
        const int64_t elements = shape_of(spec, role).elements;
        for (int64_t i = 0; i < elements; i++)
            hash = extend_hash(hash, canonical_bits(outputs->of[role], dtype_of(spec, role), i));
    }
    return hash;
}

/* f64 has no specified bits, and only a device with the host's memory can run far rows. */
static bool counts_in_total(const case_spec *spec) {
    return !has_f64(spec) && spec->operands[RMS_X].layout != LAYOUT_FAR_ROWS;
}

static bool depends_only_on_the_backend(const case_spec *spec) {
    const bool is_packed_by_core = spec->operands[RMS_X].layout == LAYOUT_INNER_STRIDE;
    if (is_packed_by_core && !is_small_case(spec)) return false;
    return !promises_needed(spec) && spec->values != VALUES_SUBNORMAL;
}

/* The bit of the one feature in whose fingerprint a case counts, or NO_FEATURE. */
static int feature_bit_of(const case_spec *spec) {
    if (!counts_in_total(spec) || !depends_only_on_the_backend(spec)) return NO_FEATURE;
    uint64_t features = features_needed(spec);
    if (features == (RMS_FEATURE_EXACT_SUM | RMS_FEATURE_RESIDUAL | RMS_FEATURE_BF16))
        features = RMS_FEATURE_EXACT_SUM;
    if (features & RMS_FEATURE_MIXED_DTYPES)
        features &= ~(uint64_t)(RMS_FEATURE_BF16 | RMS_FEATURE_F16);
    if (features != RMS_FEATURE_F32) features &= ~(uint64_t)RMS_FEATURE_F32;
    return __builtin_popcountll(features) == 1 ? __builtin_ctzll(features) : NO_FEATURE;
}

void start_fingerprints(partial_fingerprints *partial, const case_list *suite) {
    *partial = (partial_fingerprints){0};
    for (int32_t i = 0; i < suite->count; i++) {
        const int bit = feature_bit_of(&suite->specs[i]);
        if (bit != NO_FEATURE) partial->cases_left[bit]++;
    }
}

void add_to_fingerprints(partial_fingerprints *partial, const case_spec *spec, uint64_t hash,
                         rms_conform_report *report) {
    if (!spec || counts_in_total(spec)) report->fingerprint += hash;
    const int bit = spec ? feature_bit_of(spec) : NO_FEATURE;
    if (bit == NO_FEATURE) return;
    partial->sums[bit] += hash;
    partial->cases_left[bit]--;
    if (partial->cases_left[bit] == 0) report->feature_fingerprints[bit] = partial->sums[bit];
}
