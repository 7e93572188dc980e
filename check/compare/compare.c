/* rms_compare, rms_compare_from and rms_compare_map measure how far one tensor is from another.
 * They read both tensors in pieces, and write their results only on success. A map is the
 * exception, since it is filled in along the way. */
#include <math.h>
#include <rmsnorm/check.h>
#include <rmsnorm/scalar.h>

#include "check/compare/distance.h"
#include "check/compare/error_map.h"
#include "check/compare/reader.h"
#include "check/compare/running_difference.h"
#include "common/private_api.h"
#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"

typedef struct comparison {
    tensor_source source;
    const rms_tensor *first, *second;
    rms_tolerance tolerance;

    rms_difference difference;
    int64_t beyond;     /* the number of elements that are farther apart than both tolerances */
    rms_error_map *map; /* optional */
} comparison;

/* Two different values can be 0 ulp apart, for example if both are too large for `dtype`. So with a
 * tolerance of 0 ulp, the absolute distance alone decides. */
static bool is_beyond(rms_tolerance tolerance, double first, double second, rms_dtype dtype) {
    if (absolute_distance(first, second) <= tolerance.absolute) return false;
    return tolerance.ulp == 0 || fabs(ulp_distance(first, second, dtype)) > tolerance.ulp;
}

static rms_status compare_in_pieces(comparison *job) {
    const rms_shape first_shape = rms_tensor_shape(job->first);
    const rms_shape second_shape = rms_tensor_shape(job->second);
    if (!shape_equal(&first_shape, &second_shape)) {
        return FAIL(RMS_ERROR_ARGUMENT, "the shapes differ: %s and %s", SHAPE_TEXT(first_shape),
                    SHAPE_TEXT(second_shape));
    }
    const rms_dtype first_dtype = rms_tensor_dtype(job->first);
    const rms_dtype second_dtype = rms_tensor_dtype(job->second);
    const rms_dtype narrower = rms_fraction_bits(second_dtype) < rms_fraction_bits(first_dtype)
                                   ? second_dtype
                                   : first_dtype;
    const int64_t total = rms_tensor_count(job->first);
    if (total == 0) return RMS_OK;

    const int64_t piece_size = total < PIECE_ELEMENTS ? total : PIECE_ELEMENTS;
    SCOPED(char) *first_values =
        rms_allocate((size_t)piece_size, (size_t)rms_dtype_size(first_dtype));
    SCOPED(char) *second_values =
        rms_allocate((size_t)piece_size, (size_t)rms_dtype_size(second_dtype));
    if (!first_values || !second_values) return RMS_ERROR_MEMORY;
    for (int64_t start = 0; start < total; start += piece_size) {
        const int64_t count = total - start < piece_size ? total - start : piece_size;
        TRY(read_elements(job->source, job->first, start, count, first_values));
        TRY(read_elements(job->source, job->second, start, count, second_values));
        for (int64_t i = 0; i < count; i++) {
            const double first = rms_load(first_values, first_dtype, i);
            const double second = rms_load(second_values, second_dtype, i);
            add_to_difference(&job->difference, first, second, narrower, start + i);
            if (is_beyond(job->tolerance, first, second, narrower)) job->beyond++;
            if (job->map)
                add_to_map(job->map, start + i, fabs(ulp_distance(first, second, narrower)));
        }
    }
    finish_difference(&job->difference);
    return RMS_OK;
}

rms_status rms_compare_from(rms_reader reader, void *user, const rms_tensor *first,
                            const rms_tensor *second, rms_tolerance tolerance,
                            rms_difference *difference, int64_t *beyond) {
    NOT_NULL(first);
    NOT_NULL(second);
    NOT_NULL(difference);
    NOT_NULL(beyond);
    if (!(tolerance.ulp >= 0 && tolerance.absolute >= 0)) {
        return FAIL(RMS_ERROR_ARGUMENT, "tolerances must be 0 or more, not %g ulp and %g absolute",
                    tolerance.ulp, tolerance.absolute);
    }
    comparison job = {
        .source = {reader, user}, .first = first, .second = second, .tolerance = tolerance};
    TRY(compare_in_pieces(&job));
    *difference = job.difference;
    *beyond = job.beyond;
    return RMS_OK;
}

rms_status rms_compare(const rms_tensor *first, const rms_tensor *second, rms_tolerance tolerance,
                       rms_difference *difference, int64_t *beyond) {
    return rms_compare_from(NULL, NULL, first, second, tolerance, difference, beyond);
}

rms_status rms_compare_map(rms_reader reader, void *user, const rms_tensor *first,
                           const rms_tensor *second, rms_error_map *map) {
    NOT_NULL(first);
    NOT_NULL(second);
    NOT_NULL(map);
    const rms_shape shape = rms_tensor_shape(first);
    const int64_t columns = shape.rank > 0 ? shape.dims[shape.rank - 1] : 1;
    start_map(map, columns > 0 ? rms_tensor_count(first) / columns : 0, columns);
    comparison job = {.source = {reader, user}, .first = first, .second = second, .map = map};
    return compare_in_pieces(&job);
}
