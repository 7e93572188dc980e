#include <inttypes.h>
#include <rmsnorm/scalar.h>

#include "cli/cli.h"

static const char *const bin_names[RMS_HISTOGRAM_BINS] = {"0",   "<=1",  "<=2",  "<=4",
                                                          "<=8", "<=16", "<=32", "more"};

rms_shape worst_coordinates(const rms_difference *difference, rms_shape shape) {
    int64_t rest = difference->worst_index;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        const int64_t size = shape.dims[axis] ? shape.dims[axis] : 1;
        shape.dims[axis] = rest % size;
        rest /= size;
    }
    return shape;
}

/* Enough to tell a value from its neighbours. */
static int digits(double value) { return rms_round(value, RMS_F32) == value ? 9 : 17; }

void print_difference(const char *name, const rms_difference *difference, rms_shape shape) {
    printf("%s: ", cli_safe(name).text);
    if (difference->unequal == 0) {
        printf("equal bits in all %" PRId64 " elements\n", difference->count);
        return;
    }
    printf("bits differ in %" PRId64 " of %" PRId64 " elements\n", difference->unequal,
           difference->count);
    const double first = difference->worst_values[0], second = difference->worst_values[1];
    printf("  largest    %.3g ulp at %s: %.*g against %.*g\n", difference->max_ulp,
           rms_shape_format(worst_coordinates(difference, shape)).text, digits(first), first,
           digits(second), second);
    if (*difference->worst_case) printf("             in %s\n", difference->worst_case);
    printf("  absolute   %.3g at most\n", difference->max_absolute);
    printf("  bias       %+.3f ulp\n  ulp      ", difference->bias_ulp);
    for (int bin = 0; bin < RMS_HISTOGRAM_BINS; bin++) {
        if (difference->histogram[bin] > 0)
            printf("  %s: %" PRId64, bin_names[bin], difference->histogram[bin]);
    }
    putchar('\n');
}

json_t *difference_json(const rms_difference *difference, rms_shape shape) {
    json_t *histogram = json_object();
    for (int bin = 0; bin < RMS_HISTOGRAM_BINS; bin++)
        json_object_set_new(histogram, bin_names[bin], json_integer(difference->histogram[bin]));
    return json_pack(
        "{s:b, s:I, s:I, s:o, s:o, s:o, s:o, s:{s:o, s:[oo], s:s?}}", "equal_bits",
        difference->unequal == 0, "count", (json_int_t)difference->count, "unequal",
        (json_int_t)difference->unequal, "max_ulp", cli_json_number(difference->max_ulp),
        "max_absolute", cli_json_number(difference->max_absolute), "bias_ulp",
        cli_json_number(difference->bias_ulp), "histogram", histogram, "worst", "index",
        cli_json_shape(worst_coordinates(difference, shape)), "values",
        cli_json_number(difference->worst_values[0]), cli_json_number(difference->worst_values[1]),
        "case", *difference->worst_case ? difference->worst_case : NULL);
}
