/* Whether strided layouts share an element, decided exactly. */
#ifndef CORE_OVERLAP_H
#define CORE_OVERLAP_H

#include "core/tensor/layout.h"

/* A buffer's place on a line that it shares with every buffer that it could overlap. */
static inline int64_t buffer_position(rms_buffer buffer, bool opaque_handles) {
    return (int64_t)((opaque_handles ? 0 : (uintptr_t)buffer.handle) + (uint64_t)buffer.offset);
}

/* The quick test: false means that the byte ranges are apart. */
static inline bool spans_meet(const layout *a, const layout *b, bool opaque_handles) {
    const int64_t distance = (int64_t)((uint64_t)buffer_position(b->buffer, opaque_handles) -
                                       (uint64_t)buffer_position(a->buffer, opaque_handles));
    return distance < a->high - b->low && distance > a->low - b->high && a->count && b->count &&
           (!opaque_handles || a->buffer.handle == b->buffer.handle);
}

/* Element i of one is element i of the other, for every i. */
bool layouts_coincide(const layout *a, const layout *b, bool opaque_handles);

/* A layout too tangled to decide in about a millisecond counts as overlapping. */
bool layouts_overlap(const layout *a, const layout *b, bool opaque_handles);
bool layout_overlaps_itself(const layout *of);

#endif
