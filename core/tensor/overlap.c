/* Two elements collide where a sum of strides times bounded indices hits a target. The search tries
 * the largest stride first, and only at indices from which the smaller ones can reach the target.
 * For slices of one array that leaves one or two choices at each step. */
#include "core/tensor/overlap.h"

#include <stdlib.h>
#include <string.h>

/* There is a term for each axis of two layouts, and one for the bytes within an element. */
#define MAX_TERMS (2 * RMS_MAX_RANK + 1)
#define MAX_STEPS 100000 /* the search takes about a millisecond for this many */

/* target = the sum of stride × index over the terms, with each index from 0 to `most`. The strides
 * are positive, distinct and in falling order, and a term of zeros follows the last one. */
typedef struct equation {
    struct term {
        int64_t stride, most;
        int64_t reach, divisor; /* the largest sum, and the gcd, of the terms from this one on */
    } terms[MAX_TERMS + 1];
    int count;
    int64_t target;
    int64_t steps;
} equation;

/* Adds stride × index, for indices from `first` to `last`. The term's smallest value is moved into
 * the target, which leaves a positive stride and an index that starts at 0. */
static void add_term(equation *sum, int64_t stride, int64_t first, int64_t last) {
    sum->target -= stride * (stride < 0 ? last : first);
    stride = llabs(stride);
    if (stride == 0 || first == last) return;
    int at = 0;
    while (at < sum->count && sum->terms[at].stride > stride) at++;
    if (sum->terms[at].stride != stride) {
        memmove(&sum->terms[at + 1], &sum->terms[at],
                (size_t)(sum->count - at) * sizeof *sum->terms);
        sum->terms[at] = (struct term){.stride = stride};
        sum->count++;
    }
    sum->terms[at].most += last - first;
}

static int64_t gcd(int64_t a, int64_t b) { return b ? gcd(b, a % b) : a; }

/* Whether the terms from `at` on can add up to `target`. After MAX_STEPS it gives up and says
 * yes, since refusing a valid call is safer than allowing an overlap. */
static bool reachable(equation *sum, int at, int64_t target) {
    const struct term *term = &sum->terms[at];
    if (target == 0 || ++sum->steps > MAX_STEPS) return true;
    if (target < 0 || target > term->reach || target % term->divisor != 0) return false;
    const int64_t highest = target / term->stride;
    for (int64_t index = highest < term->most ? highest : term->most; index >= 0; index--) {
        const int64_t rest = target - index * term->stride;
        if (rest > term[1].reach) break;
        if (reachable(sum, at + 1, rest)) return true;
    }
    return false;
}

/* Replaces two neighbouring terms by one, where their sums are just a longer run of multiples of
 * the smaller stride. For example, 8 × [0, 3] + 1 × [0, 7] becomes 1 × [0, 31]. */
static void merge_terms(equation *sum) {
    for (int at = sum->count - 2; at >= 0; at--) {
        struct term *term = &sum->terms[at];
        const int64_t ratio = term->stride / term[1].stride;
        if (term->stride % term[1].stride != 0 || ratio > term[1].most + 1) continue;
        term[1].most += ratio * term->most;
        memmove(term, term + 1, (size_t)(sum->count-- - at) * sizeof *term);
    }
}

static bool solvable(equation *sum) {
    merge_terms(sum);
    for (int at = sum->count - 1; at >= 0; at--) {
        struct term *term = &sum->terms[at];
        term->reach = term->stride * term->most + term[1].reach;
        term->divisor = gcd(term->stride, term[1].divisor);
    }
    return reachable(sum, 0, sum->target);
}

bool layouts_coincide(const layout *a, const layout *b, bool opaque_handles) {
    return spans_meet(a, b, opaque_handles) &&
           buffer_position(a->buffer, opaque_handles) ==
               buffer_position(b->buffer, opaque_handles) &&
           rms_dtype_size(a->dtype) == rms_dtype_size(b->dtype) &&
           shape_equal(&a->shape, &b->shape) && dims_equal(a->strides, b->strides, a->shape.rank);
}

bool layouts_overlap(const layout *a, const layout *b, bool opaque_handles) {
    if (!spans_meet(a, b, opaque_handles)) return false;
    const int64_t a_size = rms_dtype_size(a->dtype), b_size = rms_dtype_size(b->dtype);
    equation sum = {.target = buffer_position(b->buffer, opaque_handles) -
                              buffer_position(a->buffer, opaque_handles)};
    /* Elements may overlap in part, so the last term is the distance between a byte of one and a
     * byte of the other. It counts in the largest power of two that divides both sizes and the
     * distance between the tensors. */
    const int64_t unit = INT64_C(1) << __builtin_ctzll((uint64_t)(a_size | b_size | sum.target));
    for (int32_t axis = 0; axis < a->shape.rank; axis++)
        add_term(&sum, a->strides[axis] * a_size, 0, a->shape.dims[axis] - 1);
    for (int32_t axis = 0; axis < b->shape.rank; axis++)
        add_term(&sum, -b->strides[axis] * b_size, 0, b->shape.dims[axis] - 1);
    add_term(&sum, unit, 1 - b_size / unit, a_size / unit - 1);
    return solvable(&sum);
}

/* Two elements collide if the differences of their indices, times the strides, add up to 0. This
 * tries each axis as the first on which the indices differ. By symmetry, that difference can be
 * taken as positive, while those on later axes may have either sign. */
bool layout_overlaps_itself(const layout *elements) {
    if (layout_is_packed(elements)) return false;
    for (int32_t first = 0; first < elements->shape.rank; first++) {
        if (elements->shape.dims[first] == 1) continue;
        equation sum = {0};
        for (int32_t axis = first; axis < elements->shape.rank; axis++) {
            const int64_t last = elements->shape.dims[axis] - 1;
            add_term(&sum, elements->strides[axis], axis == first ? 1 : -last, last);
        }
        if (solvable(&sum)) return true;
    }
    return false;
}
