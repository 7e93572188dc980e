/* The suite catches a fault in each step that image and video models add, and its report says which
 * step. The same backend without a fault conforms, though its arithmetic is not cpu's. */
#include "check/length.h"
#include "tests/check/conform/planted.h"
#include "tests/check/fixtures.h"

static rms_conform_report report;

static void conform(planted_fault fault, bool quick) {
    SCOPED(rms_device) *device = open_planted(fault);
    const rms_conform_args args = {.size = sizeof args, .device = device, .quick = quick};
    OK(rms_conform_with(&args, &report));
}

static void require_no_failed_case(int32_t fewest_passed) {
    CHECK_THAT(report.failed == 0, "%s: %s", report.findings[0].case_text,
               report.findings[0].detail);
    CHECK_THAT(report.passed >= fewest_passed, "%d passed", report.passed);
}

TEST(plain_arithmetic_in_f32_is_within_the_bounds) {
    conform(NOTHING_WRONG, false);
    require_no_failed_case(300);
    CHECK(report.conforms);
}

TEST(so_is_a_device_that_says_that_it_flushes) {
    conform(DECLARED_FLUSHING, true);
    require_no_failed_case(40);
}

static bool example_failed(const char *words) {
    for (int i = 0; i < report.failed_example_count; i++) {
        if (strstr(report.failed_examples[i], words)) return true;
    }
    return false;
}

/* A quick run is enough for these. */
TEST(each_fault_is_caught_and_recognizable) {
    static const struct {
        planted_fault fault;
        const char *in_all[2], *example;
    } faults[] = {
        {BIAS_BEFORE_WEIGHT, {"with a bias", "y fails"}, "the bias is added after"},
        {NO_BIAS_ROUNDING, {"with a bias", "early_rounding bf16"}, NULL},
        {FACTOR_IN_DBIAS, {"with a factor", "dbias fails"}, NULL},
        {MEAN_IN_L2_BACKWARD, {"statistic l2,", "dx fails"}, NULL},
        {CLAMPED_ROWS_PROJECTED, {"statistic l2-clamped", "dx fails"}, "a clamped row"},
        {NO_FACTOR_IN_BACKWARD, {"with a factor", "backward"}, "the factor scales"},
        {NO_FACTOR_ROUNDING, {"with a factor", "early_rounding bf16"}, NULL},
        {SIGMOID_FOR_SLOPE, {"activation silu", "backward"}, NULL},
        {SLOPE_WITHOUT_BIAS, {"activation silu", "with a bias"}, NULL},
        {NO_ACTIVATION_ROUNDING, {"activation silu", "early_rounding bf16"}, NULL},
        {IGNORED_ELEMENT_STRIDE, {"channels first", "several rows"}, "may be strided"},
        {FIRST_SAMPLES_WEIGHT, {"modulated", "with a weight"}, "each sample has its own"},
        {SUMS_RUN_ON, {"modulated", "backward"}, NULL},
        {ROUNDED_SUM_NORMALIZED, {"exact_sum", "y fails"}, "an exact sum"},
    };
    for (int i = 0; i < LENGTH(faults); i++) {
        conform(faults[i].fault, true);
        const rms_finding *finding = &report.findings[0];
        CHECK_THAT(report.failed > 0 && strcmp(finding->fault, "wrong value") == 0,
                   "fault %d is not caught", i);
        CHECK_THAT(strstr(finding->shared, faults[i].in_all[0]) &&
                       strstr(finding->shared, faults[i].in_all[1]),
                   "fault %d: %s", i, finding->shared);
        CHECK_THAT(!faults[i].example || example_failed(faults[i].example), "fault %d", i);
    }
}
