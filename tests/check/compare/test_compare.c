/* Distances between tensors, and their statistics. */
#include <float.h>
#include <math.h>

#include "common/difference.h"
#include "tests/check/fixtures.h"

typedef struct tensor_values {
    rms_dtype dtype;
    double values[4];
} tensor_values;

typedef struct compared {
    rms_difference difference;
    int64_t beyond;
} compared;

static const rms_tolerance no_tolerance = {0};

static rms_tensor *tensor_of(rms_dtype dtype, rms_shape shape, const double *values) {
    SCOPED(rms_device) *device = open_device("reference");
    rms_tensor *tensor = NULL;
    OK(rms_tensor_empty(device, dtype, shape, &tensor));
    OK(rms_tensor_write(tensor, values, RMS_F64, rms_tensor_count(tensor), NULL));
    return tensor;
}

/* Compares the first `count` values of each. */
static compared compare(int64_t count, tensor_values first, tensor_values second,
                        rms_tolerance tolerance) {
    SCOPED(rms_tensor) *a = tensor_of(first.dtype, RMS_SHAPE(count), first.values);
    SCOPED(rms_tensor) *b = tensor_of(second.dtype, RMS_SHAPE(count), second.values);
    compared result;
    OK(rms_compare(a, b, tolerance, &result.difference, &result.beyond));
    return result;
}

static rms_difference difference_of(rms_dtype dtype, double a, double b) {
    const tensor_values first = {dtype, {a}}, second = {dtype, {b}};
    return compare(1, first, second, no_tolerance).difference;
}

static double distance(rms_dtype dtype, double a, double b) {
    return difference_of(dtype, a, b).max_ulp;
}

TEST(a_distance_counts_the_steps_between_two_values) {
    CHECK(distance(RMS_F32, 1, 1 + 0x3p-23) == 3);
    CHECK(distance(RMS_F32, 1 - 0x1p-24, 1 + 0x1p-23) == 2);
    CHECK(distance(RMS_F32, -0x1p-149, 0x2p-149) == 3);
    CHECK(distance(RMS_F32, 0x1p-126 - 0x1p-149, 0x1p-126) == 1);
    CHECK(distance(RMS_F32, FLT_MAX, INFINITY) == 1);
    CHECK(distance(RMS_BF16, 1, 2) == 128);
    CHECK(distance(RMS_F16, 0, 1) == 0x3c00);
    CHECK(distance(RMS_F16, 65504, INFINITY) == 1);
    CHECK(distance(RMS_F64, 1e300, nextafter(1e300, 0)) == 1);
}

TEST(nan_equals_only_nan) {
    const tensor_values first = {RMS_F32, {NAN, NAN, 1}}, second = {RMS_F32, {-NAN, 1, NAN}};
    const compared result = compare(3, first, second, (rms_tolerance){1e30, 1e30});
    const rms_difference *found = &result.difference;
    CHECK(found->unequal == 2 && result.beyond == 2);
    CHECK(found->worst_index == 1 && isinf(found->max_ulp));
    CHECK(found->bias_ulp == 0 && found->histogram[RMS_HISTOGRAM_BINS - 1] == 2);
}

TEST(zeros_of_two_signs_differ_in_bits_only) {
    const tensor_values first = {RMS_F16, {1, 0.0}}, second = {RMS_F16, {1, -0.0}};
    const compared result = compare(2, first, second, no_tolerance);
    CHECK(result.difference.unequal == 1 && result.difference.worst_index == 1);
    CHECK(result.difference.max_ulp == 0 && result.beyond == 0);
}

/* These are 0, 1, 3 and 100 ulp apart, and the first is always the nearer to zero. */
static const tensor_values near_ones = {RMS_F32, {1, -1, 1, 1}};
static const tensor_values farther = {RMS_F32, {1, -1 - 0x1p-23, 1 + 0x3p-23, 1 + 0x64p-23}};

TEST(a_difference_has_the_worst_pair_a_histogram_and_a_capped_bias) {
    const rms_difference found = compare(4, near_ones, farther, no_tolerance).difference;
    CHECK(found.count == 4 && found.unequal == 3);
    CHECK(found.max_ulp == 100 && found.max_absolute == 0x64p-23 && found.worst_index == 3);
    CHECK(found.worst_values[0] == 1 && found.worst_values[1] == 1 + 0x64p-23);
    const int64_t histogram[RMS_HISTOGRAM_BINS] = {1, 1, 0, 1, 0, 0, 0, 1};
    CHECK(memcmp(found.histogram, histogram, sizeof histogram) == 0);
    CHECK(found.bias_ulp == -(1 + 3 + 16) / 4.0);
}

TEST(an_element_passes_if_it_is_within_either_tolerance) {
    CHECK(compare(4, near_ones, farther, (rms_tolerance){.ulp = 1}).beyond == 2);
    CHECK(compare(4, near_ones, farther, (rms_tolerance){.absolute = 0x3p-23}).beyond == 1);
    CHECK(compare(4, near_ones, farther, (rms_tolerance){1, 0x3p-23}).beyond == 1);
}

TEST(merged_differences_are_that_of_all_their_elements) {
    const rms_difference whole = compare(4, near_ones, farther, no_tolerance).difference;
    rms_difference merged = {0};
    for (int i = 3; i >= 0; i--) {
        const rms_difference one = difference_of(RMS_F32, near_ones.values[i], farther.values[i]);
        merged = merge_differences(&merged, &one);
    }
    CHECK(merged.count == whole.count && merged.unequal == whole.unequal);
    CHECK(merged.max_ulp == whole.max_ulp && merged.max_absolute == whole.max_absolute);
    CHECK(merged.worst_values[1] == whole.worst_values[1]);
    CHECK(fabs(merged.bias_ulp - whole.bias_ulp) < 1e-12);
    CHECK(memcmp(merged.histogram, whole.histogram, sizeof whole.histogram) == 0);

    const rms_difference equal = difference_of(RMS_F32, 1, 1);
    const rms_difference zeros = difference_of(RMS_F32, 0.0, -0.0);
    CHECK(merge_differences(&equal, &zeros).worst_values[0] == 0);
    CHECK(merge_differences(&zeros, &equal).worst_values[0] == 0);
}

TEST(two_dtypes_compare_in_the_coarser_ulp) {
    const tensor_values exact = {RMS_F64, {1 + 0x1p-9}}, rounded = {RMS_BF16, {1}};
    const compared within_half = compare(1, exact, rounded, (rms_tolerance){.ulp = 0.5});
    CHECK(within_half.difference.max_ulp == 0.25 && within_half.beyond == 0);
    const compared strictly = compare(1, rounded, exact, no_tolerance);
    CHECK(strictly.difference.bias_ulp == -0.25 && strictly.beyond == 1);
}

TEST(a_map_shows_where_tensors_differ) {
    enum { ROWS = 2, COLUMNS = 2 * RMS_MAP_COLUMNS };
    static const double zeros[ROWS * COLUMNS],
        one_off[ROWS * COLUMNS] = {[COLUMNS + 11] = 0x5p-149};
    SCOPED(rms_tensor) *first = tensor_of(RMS_F32, RMS_SHAPE(ROWS, COLUMNS), zeros);
    SCOPED(rms_tensor) *second = tensor_of(RMS_F32, RMS_SHAPE(ROWS, COLUMNS), one_off);
    rms_error_map map;
    OK(rms_compare_map(NULL, NULL, first, second, &map));
    CHECK(map.rows == ROWS && map.columns == COLUMNS);
    float total = 0;
    for (int row = 0; row < RMS_MAP_ROWS; row++) {
        for (int column = 0; column < RMS_MAP_COLUMNS; column++) total += map.ulp[row][column];
    }
    CHECK(map.ulp[1][5] == 5 && total == 5);
}

static rms_status give_the_whole_outline(void *user, const rms_tensor *outline, int64_t first,
                                         rms_shape shape, rms_tensor **piece) {
    (void)user;
    (void)shape;
    return rms_tensor_view(outline, rms_tensor_shape(outline), NULL, first, piece);
}

TEST(a_reader_must_give_what_is_asked_for) {
    SCOPED(rms_tensor) *x = random_tensor("cpu", RMS_F32, RMS_SHAPE(2, 3), 1);
    compared result;
    FAILS(rms_compare_from(give_the_whole_outline, NULL, x, x, no_tolerance, &result.difference,
                           &result.beyond),
          RMS_ERROR_ARGUMENT, "the reader did not give f32 of shape [6]");
}

TEST(compare_refuses_bad_arguments) {
    SCOPED(rms_tensor) *wide = random_tensor("reference", RMS_F32, RMS_SHAPE(2, 3), 1);
    SCOPED(rms_tensor) *tall = random_tensor("reference", RMS_F32, RMS_SHAPE(3, 2), 1);
    rms_difference difference;
    int64_t beyond;
    FAILS(rms_compare(wide, tall, no_tolerance, &difference, &beyond), RMS_ERROR_ARGUMENT,
          "[2, 3] and [3, 2]");
    FAILS(rms_compare(wide, wide, (rms_tolerance){.ulp = NAN}, &difference, &beyond),
          RMS_ERROR_ARGUMENT, "nan ulp");
    FAILS(rms_compare(wide, NULL, no_tolerance, &difference, &beyond), RMS_ERROR_ARGUMENT,
          "second is NULL");
}
