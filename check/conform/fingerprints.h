/* A fingerprint is a sum of hashes of output bits, with which users compare backends, machines and
 * versions. Being a sum, it does not depend on the order of the cases.
 *
 * The total fingerprint covers every case whose bits are specified and that every device can run.
 * It changes whenever a case is added.
 *
 * A feature's fingerprint is promised to stay the same in later versions. It covers the cases that
 * show that feature alone, and whose bits depend on nothing but the backend's own arithmetic:
 *
 *   - A dtype counts with no option, and an option counts in f32 alone. Mixed dtypes are one
 *     feature, whichever they are. So a device needs no other feature to be compared on this one.
 *   - The exact sum changes nothing in f32. It counts in bf16, with the residual that it needs.
 *   - A case that needs a promise stays out. So does one with subnormal inputs, which a device may
 *     declare that it flushes.
 *   - A large case that the core packs stays out. The core hands that to the backend in pieces, and
 *     how it cuts them is no part of any promise. */
#ifndef CHECK_CONFORM_FINGERPRINTS_H
#define CHECK_CONFORM_FINGERPRINTS_H

#include <rmsnorm/check.h>

#include "check/cases/arrays.h"
#include "check/cases/case_list.h"
#include "check/cases/spec.h"

/* There is a feature for each bit of a uint64_t. */
enum { FEATURE_BITS = 64 };

/* Both arrays go by the number of a feature's bit. */
typedef struct partial_fingerprints {
    uint64_t sums[FEATURE_BITS];
    int32_t cases_left[FEATURE_BITS];
} partial_fingerprints;

/* Hashes the case's seed and its outputs, in which all NaNs count as one. */
uint64_t hash_outputs(const case_spec *spec, const host_arrays *outputs);

void start_fingerprints(partial_fingerprints *partial, const case_list *suite);

/* Adds a case's hash to the report's total. A feature's fingerprint goes into the report only when
 * the last of its cases is added. `spec` is NULL for a case of the contract. */
void add_to_fingerprints(partial_fingerprints *partial, const case_spec *spec, uint64_t hash,
                         rms_conform_report *report);

#endif
