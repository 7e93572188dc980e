#include "cli/report/difference.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdio.h>

#include "cli/report/json.h"
#include "cli/report/text.h"
#include "common/shapes.h"

/* The distances in ulp that each bin of the histogram counts. */
static const char *const bin_names[RMS_HISTOGRAM_BINS] = {"0",   "<=1",  "<=2",  "<=4",
                                                          "<=8", "<=16", "<=32", "more"};

rms_shape worst_coordinates(const rms_difference *difference, rms_shape shape) {
    rms_shape coordinates = {.rank = shape.rank};
    int64_t rest = difference->worst_index;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        if (shape.dims[axis] == 0) continue;
        coordinates.dims[axis] = rest % shape.dims[axis];
        rest /= shape.dims[axis];
    }
    return coordinates;
}

/* Enough digits to tell a value from its neighbours. */
static int significant_digits(double value) {
    return rms_round(value, RMS_F32) == value ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
}

static void print_histogram(const rms_difference *difference) {
    printf("  ulp      ");
    for (int bin = 0; bin < RMS_HISTOGRAM_BINS; bin++) {
        if (difference->histogram[bin] > 0)
            printf("  %s: %" PRId64, bin_names[bin], difference->histogram[bin]);
    }
    putchar('\n');
}

double printable_bias(const rms_difference *difference) {
    return fabs(difference->bias_ulp) < 0.0005 ? 0 : difference->bias_ulp;
}

void print_difference(const char *name, const rms_difference *difference, rms_shape shape) {
    if (name) printf("%s: ", escaped(name).text);
    if (difference->unequal == 0) {
        printf("equal bits in all %" PRId64 " elements\n", difference->count);
        return;
    }
    printf("bits differ in %" PRId64 " of %" PRId64 " elements\n", difference->unequal,
           difference->count);
    const double first = difference->worst_values[0], second = difference->worst_values[1];
    printf("  largest    %.3g ulp at %s: %.*g against %.*g\n", difference->max_ulp,
           SHAPE_TEXT(worst_coordinates(difference, shape)), significant_digits(first), first,
           significant_digits(second), second);
    if (*difference->worst_case) printf("             in %s\n", difference->worst_case);
    printf("  absolute   %.3g at most\n", difference->max_absolute);
    printf("  bias       %+.3f ulp\n", printable_bias(difference));
    print_histogram(difference);
}

static json_t *histogram_json(const rms_difference *difference) {
    json_t *json = json_object();
    for (int bin = 0; bin < RMS_HISTOGRAM_BINS; bin++)
        add_to_object(&json, bin_names[bin], json_integer(difference->histogram[bin]));
    return json;
}

static json_t *worst_element_json(const rms_difference *difference, rms_shape shape) {
    const double *values = difference->worst_values;
    json_t *json = json_object();
    add_to_object(&json, "index", shape_json(worst_coordinates(difference, shape)));
    add_to_object(&json, "values",
                  json_pack("[oo]", number_json(values[0]), number_json(values[1])));
    add_to_object(&json, "case",
                  text_json(*difference->worst_case ? difference->worst_case : NULL));
    return json;
}

json_t *difference_json(const rms_difference *difference, rms_shape shape) {
    json_t *json = json_object();
    add_to_object(&json, "equal_bits", json_boolean(difference->unequal == 0));
    add_to_object(&json, "count", json_integer(difference->count));
    add_to_object(&json, "unequal", json_integer(difference->unequal));
    add_to_object(&json, "max_ulp", number_json(difference->max_ulp));
    add_to_object(&json, "max_absolute", number_json(difference->max_absolute));
    add_to_object(&json, "bias_ulp", number_json(difference->bias_ulp));
    add_to_object(&json, "histogram", histogram_json(difference));
    add_to_object(&json, "worst", worst_element_json(difference, shape));
    return json;
}
