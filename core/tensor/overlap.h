/* Decides whether strided layouts share an element. The answer is exact, so views that interleave
 * without touching, such as q and k in a packed QKV buffer, do not count as overlapping. Only a
 * pair that is too tangled to decide in about a millisecond is assumed to overlap.
 *
 * `opaque_handles` is the device's flag: where it is set, different handles never overlap. */
#ifndef CORE_TENSOR_OVERLAP_H
#define CORE_TENSOR_OVERLAP_H

#include "core/tensor/layout.h"

/* A buffer's address or, for an opaque handle, its offset within that handle's memory. */
static inline int64_t buffer_position(rms_buffer buffer, bool opaque_handles) {
    return (int64_t)((opaque_handles ? 0 : (uintptr_t)buffer.handle) + (uint64_t)buffer.offset);
}

/* A quick test of the byte ranges alone. If it is false, the layouts do not overlap. */
static inline bool spans_meet(const layout *a, const layout *b, bool opaque_handles) {
    const int64_t distance = (int64_t)((uint64_t)buffer_position(b->buffer, opaque_handles) -
                                       (uint64_t)buffer_position(a->buffer, opaque_handles));
    return distance < a->span_end - b->span_start && distance > a->span_start - b->span_end &&
           a->count && b->count && (!opaque_handles || a->buffer.handle == b->buffer.handle);
}

/* Whether element i of one is element i of the other, for every i. */
bool layouts_coincide(const layout *a, const layout *b, bool opaque_handles);

bool layouts_overlap(const layout *a, const layout *b, bool opaque_handles);

/* Whether two of a layout's own indices name the same element. */
bool layout_overlaps_itself(const layout *elements);

#endif
