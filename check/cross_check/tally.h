/* The running totals of a cross-check, and its verdict.
 *
 * Each output of each case is measured three times: between the two sides, and on each side against
 * the oracle. So when the sides differ, the report can say which of them is wrong. */
#ifndef CHECK_CROSS_CHECK_TALLY_H
#define CHECK_CROSS_CHECK_TALLY_H

#include <rmsnorm/check.h>

#include "check/cases/arrays.h"
#include "check/cases/spec.h"
#include "check/compare/closeness.h"
#include "check/cross_check/row_walk.h"
#include "check/cross_check/side.h"
#include "check/oracle/bounds.h"

/* Set the first four fields, and start the rest from zeros. All that they point to is borrowed. */
typedef struct check_tally {
    rms_device *devices[SIDES];
    rms_device *reference;
    rms_error_map *maps;  /* This is NULL, or has a map for each role. */
    const row_walk *walk; /* This says where a case's rows lie in the caller's tensors, if any. */

    rms_check_report report;
    closeness closeness[RMS_ROLES][SIDES];
    /* The sides differed in a case without f64, whose bits docs/reference/numerics.md specifies.
     * This is a failure if both sides promise those bits. */
    bool specified_bits_differ;
    bool refused_a_feature; /* A side refused every case of a feature that it declares. */
    /* This output should have been finite and was not, where the oracle allows anything. */
    rms_role lost_output;
} check_tally;

/* The features that both sides declare. */
uint64_t shared_features(const check_tally *tally);

/* What both sides computed for a case, and what the oracle expects of each. Start from zeros, and
 * declare it as SCOPED(both_results). */
typedef struct both_results {
    host_arrays outputs[SIDES];
    expectation expected[SIDES];
    bool shares_expectation; /* The first one then holds for both sides. */
} both_results;

void release_both_results(both_results *results);

/* Draws the inputs that are missing, runs the case on both sides, and adds its outputs.
 *
 * The pieces of one case share their `results`. A reduced output is added only if the piece holds
 * its sums whole. */
rms_status tally_case(check_tally *tally, const case_spec *spec, host_arrays *inputs,
                      both_results *results);

/* Adds one output that is already in `results`. */
void tally_output(check_tally *tally, const case_spec *spec, rms_role role,
                  const both_results *results);

/* Completes the report. */
void conclude_tally(check_tally *tally);

#endif
