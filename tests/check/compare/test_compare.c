#include <float.h>
#include <math.h>
#include <rmsnorm/check.h>

#include "suite.h"

typedef struct side {
    rms_dtype dtype;
    double values[4];
} side;

static int64_t beyond;

static rms_difference compare(int64_t count, side first, side second, rms_tolerance tolerance) {
    rms_device *device;
    rms_tensor *a, *b;
    rms_difference difference;
    OK(rms_device_open("reference", &device));
    OK(rms_tensor_empty(device, first.dtype, RMS_SHAPE(count), &a));
    OK(rms_tensor_empty(device, second.dtype, RMS_SHAPE(count), &b));
    OK(rms_tensor_write(a, first.values, RMS_F64, count, NULL));
    OK(rms_tensor_write(b, second.values, RMS_F64, count, NULL));
    OK(rms_compare(a, b, tolerance, &difference, &beyond));
    rms_tensor_release(a);
    rms_tensor_release(b);
    rms_device_release(device);
    return difference;
}

static double distance(rms_dtype dtype, double a, double b) {
    return compare(1, (side){dtype, {a}}, (side){dtype, {b}}, (rms_tolerance){0}).max_ulp;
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
    const rms_tolerance generous = {1e30, 1e30};
    const rms_difference d =
        compare(3, (side){RMS_F32, {NAN, NAN, 1}}, (side){RMS_F32, {-NAN, 1, NAN}}, generous);
    CHECK(d.unequal == 2 && beyond == 2 && d.worst_index == 1 && isinf(d.max_ulp));
    CHECK(d.bias_ulp == 0 && d.histogram[RMS_HISTOGRAM_BINS - 1] == 2);
}

TEST(zeros_of_two_signs_differ_in_bits_only) {
    const rms_difference d =
        compare(2, (side){RMS_F16, {1, 0.0}}, (side){RMS_F16, {1, -0.0}}, (rms_tolerance){0});
    CHECK(d.unequal == 1 && d.max_ulp == 0 && d.worst_index == 1 && beyond == 0);
}

TEST(histogram_bias_and_tolerances) {
    const side first = {RMS_F32, {1, -1, 1, 1}};
    const side second = {RMS_F32, {1, -1 - 0x1p-23, 1 + 0x3p-23, 1 + 0x64p-23}};
    const rms_difference d = compare(4, first, second, (rms_tolerance){1, 0});
    CHECK(d.count == 4 && d.unequal == 3 && beyond == 2);
    CHECK(d.max_ulp == 100 && d.max_absolute == 0x64p-23 && d.worst_index == 3);
    CHECK(d.worst_values[0] == 1 && d.worst_values[1] == 1 + 0x64p-23);
    CHECK(d.histogram[0] == 1 && d.histogram[1] == 1 && d.histogram[3] == 1 && d.histogram[7] == 1);
    CHECK(d.bias_ulp == -(1 + 3 + 16) / 4.0);
    compare(4, first, second, (rms_tolerance){0, 0x3p-23});
    CHECK(beyond == 1);
}

TEST(two_dtypes_compare_in_the_coarser_ulp) {
    const side exact = {RMS_F64, {1 + 0x1p-9}}, rounded = {RMS_BF16, {1}};
    CHECK(compare(1, exact, rounded, (rms_tolerance){0.5, 0}).max_ulp == 0.25 && beyond == 0);
    CHECK(compare(1, rounded, exact, (rms_tolerance){0}).bias_ulp == -0.25 && beyond == 1);
}

TEST(compare_refuses_bad_arguments) {
    rms_device *device;
    rms_tensor *a, *b;
    rms_difference d;
    OK(rms_device_open("reference", &device));
    OK(rms_tensor_ones(device, RMS_F32, RMS_SHAPE(2, 3), &a));
    OK(rms_tensor_ones(device, RMS_F32, RMS_SHAPE(3, 2), &b));
    FAILS(rms_compare(a, b, (rms_tolerance){0}, &d, &beyond), RMS_ERROR_ARGUMENT,
          "[2, 3] and [3, 2]");
    FAILS(rms_compare(a, a, (rms_tolerance){NAN, 0}, &d, &beyond), RMS_ERROR_ARGUMENT, "nan ulp");
    FAILS(rms_compare(a, NULL, (rms_tolerance){0}, &d, &beyond), RMS_ERROR_ARGUMENT, "NULL");
    rms_tensor_release(a);
    rms_tensor_release(b);
    rms_device_release(device);
}
