/* The loops over a row.
 *
 * A row takes two passes: one reads it from memory and sums it, and one writes its output from the
 * cache. Taken in turn, they would leave the stores idle and then the loads. So each step sums 16
 * elements of a later row and writes 16 of an earlier one, and memory sees a steady copy. */
#ifndef CPU_PASSES_H
#define CPU_PASSES_H

#include "steps.h"

/* A few evenly spaced rows. */
typedef struct batch {
    int64_t start;
    int count;
    row first;
    float squares[MOST_ROWS], products[MOST_ROWS]; /* from the first pass */
    float inverse[MOST_ROWS], along[MOST_ROWS];    /* for the second */
    unsigned rescued;                              /* one bit a row */
} batch;

/* Rows `from` to `to` of two batches, either of which may be NULL. */
typedef struct pass {
    recipe how;
    int64_t width;
    struct {
        int64_t x, addends[2], dy, dsum, out, source;
    } strides; /* in bytes */
    batch *summed;
    const batch *written;
    int from, to;
    partial dweight;
} pass;

INLINE char *moved(char *data, rms_dtype present, int64_t bytes) {
    return present ? data + bytes : NULL;
}

INLINE row row_of(const pass *p, const format *f, const batch *rows, int j) {
    const row_set *first = &rows->first.at;
    return (row){.at = {first->x + j * p->strides.x,
                        {moved(first->addends[0], f->addends[0], j * p->strides.addends[0]),
                         moved(first->addends[1], f->addends[1], j * p->strides.addends[1])},
                        moved(first->dy, f->dy, j * p->strides.dy),
                        moved(first->dsum, f->dsum, j * p->strides.dsum),
                        moved(first->out, f->out, j * p->strides.out)},
                 .source = rows->first.source + j * p->strides.source};
}

INLINE row settled_row(const pass *p, const format *f, int j) {
    row r = row_of(p, f, p->written, j);
    r.inverse = p->written->inverse[j];
    r.along = p->written->along[j];
    return r;
}

/* The last segment of a row whose width is no multiple of 64. */
OUT_OF_LINE sums sum_ragged(const pass *p, int j, int64_t start) {
    const row r = row_of(p, &p->how.format, p->summed, j);
    sums chains[4];
    for (int quarter = 0; quarter < 4; quarter++) {
        sums lanes = sums_zero();
        for (int64_t i = start + quarter * LANES; i < p->width; i += CHAIN_STRIDE)
            lanes = sum_step(&p->how, &r, lanes, i, p->width - i);
        chains[quarter] = lanes;
    }
    return sums_add(sums_add(chains[0], chains[1]), sums_add(chains[2], chains[3]));
}

OUT_OF_LINE void output_tail(const pass *p, int j, int64_t i) {
    const row r = settled_row(p, &p->how.format, j);
    output_step(&p->how, &r, p->dweight, i, p->width - i);
}

INLINE void output_from(const pass *p, const recipe *how, int j, int64_t i) {
    const row r = settled_row(p, &how->format, j);
    const partial dweight = p->dweight;
    const int64_t width = p->width;
#pragma GCC unroll 2
    for (; i + LANES <= width; i += LANES) output_step(how, &r, dweight, i, LANES);
    if (i < width) output_tail(p, j, i);
}

/* Two rows in step. */
typedef struct walk {
    row summed, written;
    bool writes;
    partial dweight;
} walk;

/* Takes 2 or 4 adjacent vectors of chains through a segment, from its `first` one, and adds them in
 * pairs. The chains may skip, but the stores go in order, so that they complete each cache line. */
INLINE sums walk_chains(const recipe *how, const walk *w, int64_t start, int64_t links, int first,
                        int vectors, bool downwards) {
    sums chains[4] = {sums_zero(), sums_zero(), sums_zero(), sums_zero()};
    int64_t link = 0;
    do {
        const int64_t summed = start + link * CHAIN_STRIDE + first * LANES;
        const int64_t done = (first * links + link * vectors) * LANES;
        if (how->prefetch) prefetch_row(how, &w->summed, start + done, vectors);
#pragma GCC unroll 4
        for (int k = 0; k < vectors; k++) {
            const int64_t up = done + k * LANES, down = links * CHAIN_STRIDE - LANES - up;
            chains[k] = sum_step(how, &w->summed, chains[k], summed + k * LANES, LANES);
            if (w->writes)
                output_step(how, &w->written, w->dweight, start + (downwards ? down : up), LANES);
        }
    } while (++link < links);
    const sums low = sums_add(chains[0], chains[1]);
    return vectors == 2 ? low : sums_add(low, sums_add(chains[2], chains[3]));
}

/* Backward has two sums, and registers for only half of the 64 chains at a time. */
INLINE sums walk_segment(const recipe *how, const walk *w, int64_t start, int64_t end,
                         bool downwards) {
    const int64_t links = (int64_t)((uint64_t)(end - start) / CHAIN_STRIDE);
    if (!how->format.dy) return walk_chains(how, w, start, links, 0, 4, downwards);
    const sums low = walk_chains(how, w, start, links, 0, 2, downwards);
    return sums_add(low, walk_chains(how, w, start, links, 2, 2, downwards));
}

INLINE float fold(const format *f, vec lanes) {
    return vec_fold(f->x == BF16_PAIRED ? vec_unpair(lanes) : lanes);
}

/* Sums that wait for a sibling, one for each bit of a segment's number. */
typedef struct waiting_sums {
    vec squares[48], products[48];
} waiting_sums;

INLINE sums add_waiting(const format *f, const waiting_sums *stack, int depth, sums total) {
    total.squares = vec_add(stack->squares[depth], total.squares);
    if (f->dy) total.products = vec_add(stack->products[depth], total.products);
    return total;
}

/* `pairs` over the segments works like a binary counter: a sum waits until its sibling is done. */
INLINE void walk_rows(const pass *p, const recipe *how, int j, bool writes) {
    const format *f = &how->format;
    const int64_t width = p->width, regular = width % CHAIN_STRIDE ? width & -SEGMENT : width;
    walk w = {.summed = row_of(p, f, p->summed, j), .writes = writes, .dweight = p->dweight};
    if (writes) w.written = settled_row(p, f, j);
    waiting_sums stack;
    int waiting = 0;
    sums total = sums_zero();
    for (int64_t start = 0; start < regular; start += SEGMENT) {
        const int64_t end = min(start + SEGMENT, width);
        total = writes && how->downwards ? walk_segment(how, &w, start, end, true)
                                         : walk_segment(how, &w, start, end, false);
        if (end == width) break;
        for (int64_t size = SEGMENT; start & size; size *= 2, waiting--)
            total = add_waiting(f, &stack, waiting - 1, total);
        stack.squares[waiting] = total.squares;
        if (f->dy) stack.products[waiting] = total.products;
        waiting++;
    }
    if (regular < width) {
        if (writes) output_from(p, how, j, regular);
        total = sum_ragged(p, j, regular);
    }
    for (; waiting > 0; waiting--) total = add_waiting(f, &stack, waiting - 1, total);
    p->summed->squares[j] = fold(f, total.squares);
    p->summed->products[j] = f->dy ? fold(f, total.products) : 0;
}

INLINE void run_pass(pass *p, recipe how) {
    for (int j = p->from; j < p->to; j++) {
        if (!p->written) {
            walk_rows(p, &how, j, false);
            continue;
        }
        if (p->summed) {
            walk_rows(p, &how, j, true);
        } else {
            output_from(p, &how, j, 0);
        }
        p->dweight.is_zero = false;
    }
}

#endif
