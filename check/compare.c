/* Distances in ulp, and their statistics. */
#include <inttypes.h>
#include <math.h>

#include "internal.h"

static bool same_shape(rms_shape a, rms_shape b) {
    return a.rank == b.rank && memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims) == 0;
}

static uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Where a magnitude lies among the values of a dtype, counting 2^52 to a binade. Infinity is one
 * step past the largest number. */
static int64_t position(double magnitude, rms_dtype dtype) {
    if (dtype == RMS_F64) return (int64_t)bits_of(magnitude);
    const uint32_t one = 1U << rms_fraction_bits(dtype);
    const double least_normal = rms_decode(one, dtype), infinity = 4 / least_normal;
    if (magnitude < least_normal) return (int64_t)(magnitude / least_normal * 0x1p52);
    if (magnitude > infinity) magnitude = infinity;
    return (int64_t)(bits_of(magnitude) - bits_of(least_normal)) + (INT64_C(1) << 52);
}

double ulp_distance(double first, double second, rms_dtype dtype) {
    if (isnan(first) || isnan(second)) return isnan(first) && isnan(second) ? 0 : INFINITY;
    const int64_t from = position(fabs(second), dtype), to = position(fabs(first), dtype);
    const bool same_side = !signbit(first) == !signbit(second);
    const double steps = same_side ? (double)(to - from) : (double)to + (double)from;
    const double outward = same_side || to >= from ? steps : -steps;
    return outward / (double)(INT64_C(1) << (52 - rms_fraction_bits(dtype)));
}

static double absolute_distance(double first, double second) {
    if (first == second || (isnan(first) && isnan(second))) return 0;
    return isnan(first - second) ? INFINITY : fabs(first - second);
}

bool add_to_difference(rms_difference *d, double first, double second, rms_dtype dtype,
                       int64_t index) {
    const double outward = ulp_distance(first, second, dtype), distance = fabs(outward);
    const bool unequal = bits_of(first) != bits_of(second) && !(isnan(first) && isnan(second));
    int bin = distance > 0;
    while (bin > 0 && bin < RMS_HISTOGRAM_BINS - 1 && distance > 1 << (bin - 1)) bin++;
    d->histogram[bin]++;
    if (isfinite(outward)) d->bias_ulp += distance < 16 ? outward : copysign(16, outward);
    const double absolute = absolute_distance(first, second);
    if (absolute > d->max_absolute) d->max_absolute = absolute;

    const bool worst = d->count == 0 || distance > d->max_ulp || (unequal && d->unequal == 0);
    d->count++;
    d->unequal += unequal;
    if (!worst) return false;
    d->max_ulp = distance;
    d->worst_index = index;
    d->worst_values[0] = first;
    d->worst_values[1] = second;
    return true;
}

void finish_difference(rms_difference *d) {
    if (d->count > 0) d->bias_ulp /= (double)d->count;
}

void start_map(rms_error_map *map, int64_t rows, int64_t columns) {
    *map = (rms_error_map){.rows = rows, .columns = columns};
}

static int64_t cell_of(int64_t index, int64_t count, int64_t cells) {
    return count <= cells ? index : index * cells / count;
}

void add_to_map(rms_error_map *map, int64_t index, double ulp) {
    if (ulp == 0) return;
    float *cell = &map->ulp[cell_of(index / map->columns, map->rows, RMS_MAP_ROWS)]
                           [cell_of(index % map->columns, map->columns, RMS_MAP_COLUMNS)];
    if (ulp > *cell) *cell = (float)rms_round(ulp, RMS_F32);
}

rms_status check_width(int64_t width) {
    if (width <= RMS_MAX_JUDGED_WIDTH) return RMS_OK;
    return rms_set_error(RMS_ERROR_ARGUMENT,
                         "a row of x has %" PRId64 " elements, but the widest that can be judged "
                         "has %d; if x holds many rows, give it their shape",
                         width, RMS_MAX_JUDGED_WIDTH);
}

rms_status fetch(origin from, const rms_tensor *outline, int64_t first, rms_shape shape,
                 rms_tensor **piece) {
    const rms_status status = from.reader(from.user, outline, first, shape, piece);
    if (status || (*piece && same_shape(rms_tensor_shape(*piece), shape) &&
                   rms_tensor_dtype(*piece) == rms_tensor_dtype(outline) &&
                   rms_tensor_device(*piece) == rms_tensor_device(outline))) {
        return status;
    }
    return rms_set_error(RMS_ERROR_ARGUMENT, "the reader did not give %s of shape %s on %s",
                         rms_dtype_name(rms_tensor_dtype(outline)), rms_shape_format(shape).text,
                         rms_device_name(rms_tensor_device(outline)));
}

rms_status read_range(origin from, const rms_tensor *tensor, int64_t first, int64_t count,
                      void *values) {
    const rms_dtype dtype = rms_tensor_dtype(tensor);
    rms_status status = RMS_OK;
    for (int64_t done = 0; done < count && !status;) {
        rms_tensor *piece = NULL;
        status = from.reader ? fetch(from, tensor, first, RMS_SHAPE(count), &piece)
                             : rms_tensor_view_piece(tensor, first + done, count - done, &piece);
        if (!status) {
            status = rms_tensor_read(piece, (char *)values + done * rms_dtype_size(dtype), dtype,
                                     rms_tensor_count(piece), NULL);
            done += rms_tensor_count(piece);
        }
        rms_tensor_release(piece);
    }
    return status;
}

static rms_status compare_pieces(origin from, const rms_tensor *const tensors[2],
                                 rms_tolerance tolerance, rms_difference *d, int64_t *beyond,
                                 rms_error_map *map) {
    if (!same_shape(rms_tensor_shape(tensors[0]), rms_tensor_shape(tensors[1]))) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "the shapes differ: %s and %s",
                             rms_shape_format(rms_tensor_shape(tensors[0])).text,
                             rms_shape_format(rms_tensor_shape(tensors[1])).text);
    }
    const rms_dtype dtypes[] = {rms_tensor_dtype(tensors[0]), rms_tensor_dtype(tensors[1])};
    const rms_dtype narrower = dtypes[rms_fraction_bits(dtypes[1]) < rms_fraction_bits(dtypes[0])];
    const int64_t total = rms_tensor_count(tensors[0]);
    const int64_t most = total < PIECE_ELEMENTS ? total : PIECE_ELEMENTS;
    void *values[2];
    for (int side = 0; side < 2; side++)
        values[side] = rms_allocate((size_t)most + 1, (size_t)rms_dtype_size(dtypes[side]));
    rms_status status = values[0] && values[1] ? RMS_OK : RMS_ERROR_MEMORY;
    for (int64_t first = 0; first < total && !status; first += most) {
        const int64_t count = total - first < most ? total - first : most;
        for (int side = 0; side < 2 && !status; side++)
            status = read_range(from, tensors[side], first, count, values[side]);
        for (int64_t i = 0; i < count && !status; i++) {
            const double a = rms_load(values[0], dtypes[0], i);
            const double b = rms_load(values[1], dtypes[1], i);
            add_to_difference(d, a, b, narrower, first + i);
            if (map) add_to_map(map, first + i, fabs(ulp_distance(a, b, narrower)));
            *beyond += absolute_distance(a, b) > tolerance.absolute &&
                       (fabs(ulp_distance(a, b, narrower)) > tolerance.ulp || tolerance.ulp == 0);
        }
    }
    finish_difference(d);
    rms_free(values[0]);
    rms_free(values[1]);
    return status;
}

rms_status rms_compare_from(rms_reader reader, void *user, const rms_tensor *first,
                            const rms_tensor *second, rms_tolerance tolerance,
                            rms_difference *difference, int64_t *beyond) {
    if (!first || !second || !difference || !beyond)
        return rms_set_error(RMS_ERROR_ARGUMENT, "an argument of rms_compare is NULL");
    if (!(tolerance.ulp >= 0 && tolerance.absolute >= 0)) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "tolerances must be 0 or more, not %g ulp and %g",
                             tolerance.ulp, tolerance.absolute);
    }
    rms_difference found = {0};
    int64_t count = 0;
    const rms_status status =
        compare_pieces((origin){reader, user}, (const rms_tensor *[]){first, second}, tolerance,
                       &found, &count, NULL);
    if (status) return status;
    *difference = found;
    *beyond = count;
    return RMS_OK;
}

rms_status rms_compare_map(rms_reader reader, void *user, const rms_tensor *first,
                           const rms_tensor *second, rms_error_map *map) {
    if (!first || !second || !map)
        return rms_set_error(RMS_ERROR_ARGUMENT, "an argument of rms_compare_map is NULL");
    const rms_shape shape = rms_tensor_shape(first);
    const int64_t columns = shape.rank > 0 ? shape.dims[shape.rank - 1] : 1;
    start_map(map, columns > 0 ? rms_tensor_count(first) / columns : 0, columns);
    return compare_pieces((origin){reader, user}, (const rms_tensor *[]){first, second},
                          (rms_tolerance){0}, &(rms_difference){0}, &(int64_t){0}, map);
}

rms_status rms_compare(const rms_tensor *first, const rms_tensor *second, rms_tolerance tolerance,
                       rms_difference *difference, int64_t *beyond) {
    return rms_compare_from(NULL, NULL, first, second, tolerance, difference, beyond);
}
