/* The loops over a batch of rows.
 *
 * A row is read from memory and summed, and later its outputs are written from the cache. Taken in
 * turn, those would leave the stores idle and then the loads. So a pass sums a little of a row in
 * one batch, then writes as much of a row in the batch before, and memory sees a steady copy. */
#ifndef CPU_PASSES_H
#define CPU_PASSES_H

#include "steps.h"

#define PREFETCH_BYTES 4096

/* A few evenly spaced rows. */
typedef struct batch {
    int64_t start, count;
    row first;
    int64_t group[MOST_BATCH_ROWS]; /* of each row, where the weight has several */
    float squares[MOST_BATCH_ROWS], products[MOST_BATCH_ROWS]; /* from the sums */
    float inverse[MOST_BATCH_ROWS], along[MOST_BATCH_ROWS];    /* for the outputs */
    uint64_t rescued;                                          /* a bit for each row */
} batch;

/* What holds for all rows of a share. */
typedef struct pass {
    format format;
    int64_t width;
    row strides; /* in bytes */
    factors shared;
    int64_t partial_pitch; /* in floats, from group to group */
    int64_t new_rows; /* so many rows, from the first, each begin their part of a partial row */
    bool prefetch, stream, stream_sum, downwards;
} pass;

INLINE row row_of(const pass *p, const batch *rows, int64_t j) {
    row r;
#pragma GCC unroll 9
    for (int slot = 0; slot < SLOTS; slot++)
        r.at[slot] = rows->first.at[slot] +
                     (uintptr_t)(slot == WEIGHT ? rows->group[j] : j) * p->strides.at[slot];
    return r;
}

/* A row that is being summed and one that is being written. Either may be missing. */
typedef struct walk {
    row summed, written;
    bool sums, writes;
    factors factors;
    /* Constants, for the compiler. */
    bool unrolled; /* whole segments have their own code, without a loop over links */
    bool by_links; /* in whole segments, the two rows take turns link by link */
} walk;

/* It often reaches into the next row or past the tensor, which is harmless. */
INLINE void prefetch(const row *r, const format *f, int slot, int64_t i, int64_t count,
                     uintptr_t ahead) {
    const uintptr_t address = (uintptr_t)element_at(r, f, slot, i) + ahead;
#pragma GCC unroll 4
    for (int64_t line = 0; line < count * rms_dtype_size(f->of[slot]); line += 64)
        __builtin_prefetch((const void *)(address + (uintptr_t)line));
}

INLINE bool has_one_input(const format *f) { return !f->of[RESIDUAL] && !f->of[DY]; }

INLINE void prefetch_inputs(const walk *w, const format *f, int64_t i, int64_t count,
                            uintptr_t ahead) {
    if (VEC_IS_ONE_REGISTER && has_one_input(f)) ahead *= 2; /* as many bytes on their way */
    prefetch(&w->summed, f, f->of[ADDEND] ? ADDEND : X, i, count, ahead);
    prefetch(&w->summed, f, RESIDUAL, i, count, ahead);
    prefetch(&w->summed, f, DY, i, count, ahead);
    if (w->factors.has_dsum) prefetch(&w->written, f, DSUM, i, count, ahead);
}

INLINE int64_t write_stride(const walk *w) { return w->by_links ? CHAIN_STRIDE : 2 * LANES; }

/* `flip` reverses the order of the pairs of vectors within a segment. */
INLINE void write_pairs(const walk *w, const format *f, int64_t start, int64_t length, int64_t flip,
                        bool stream, bool prefetches) {
    for (int64_t turn = start; turn < start + length; turn += write_stride(w)) {
        if (__builtin_expect(prefetches, 0))
            prefetch_inputs(w, f, turn, write_stride(w), PREFETCH_BYTES);
#pragma GCC unroll 4
        for (int64_t i = 0; i < write_stride(w); i += LANES) {
            const int64_t pair = (turn + (i & 2 * LANES)) ^ flip;
            write_step(&w->written, f, &w->factors, pair + (i & LANES), LANES, stream);
        }
    }
}

INLINE void write_span(const pass *p, const walk *w, const format *f, int64_t start, int64_t length,
                       bool whole) {
    if (p->stream) {
        const bool flips = f->of[OUT] == RMS_F32 && p->downwards && whole;
        write_pairs(w, f, start, length, flips ? SEGMENT - 2 * LANES : 0, true, true);
    } else {
        write_pairs(w, f, start, length, 0, false, p->prefetch);
    }
}

INLINE void sum_link(const pass *p, const walk *w, const format *f, sums *chains, int vectors,
                     int64_t i) {
    /* A processor may drop some of a quick burst of prefetches, so each gets a second chance. */
    if (VEC_IS_ONE_REGISTER && !has_one_input(f) && p->prefetch)
        prefetch_inputs(w, f, i, vectors * LANES, PREFETCH_BYTES * 3 / 4);
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++)
        chains[v] = sum_step(&w->summed, f, &w->factors, chains[v], i + v * LANES, LANES);
}

/* Takes 2 or 4 adjacent vectors of chains from element `i` to the `end` of its segment, and adds
 * them in pairs. A `whole` segment has a fixed length, and needs no loop. */
INLINE sums sum_chains(const pass *p, const walk *w, const format *f, int vectors, int64_t i,
                       int64_t end, bool whole) {
    const sums zero = {vec_splat(0), vec_splat(0)};
    sums chains[4] = {zero, zero, zero, zero};
#pragma GCC unroll 4
    for (int link = 0; whole && link < 4; link++, i += CHAIN_STRIDE) {
        sum_link(p, w, f, chains, vectors, i);
        if (w->by_links) write_span(p, w, f, i, CHAIN_STRIDE, true);
    }
    for (; !whole && i + vectors * LANES <= end; i += CHAIN_STRIDE)
        sum_link(p, w, f, chains, vectors, i);
    if (!whole && i < end) {
        sums ragged[4] = {chains[0], chains[1], chains[2], chains[3]}; /* in memory, for one loop */
#pragma GCC unroll 1
        for (sums *chain = ragged; i < end; i += LANES, chain++)
            *chain = sum_step(&w->summed, f, &w->factors, *chain, i, end - i);
        chains[0] = ragged[0], chains[1] = ragged[1], chains[2] = ragged[2], chains[3] = ragged[3];
    }
    const sums low = sums_add(chains[0], chains[1]);
    return vectors == 2 ? low : sums_add(low, sums_add(chains[2], chains[3]));
}

INLINE void stream_sum(const row *r, const format *f, int64_t start, int64_t length) {
    const char *from = element_at(r, f, X, start);
    char *to = element_at(r, f, SUM, start);
    const int64_t bytes = length * rms_dtype_size(f->of[X]), lines = bytes & -64;
    for (int64_t at = 0; at < lines; at += 64)
        vec_store(to + at, RMS_F32, vec_load(from + at, RMS_F32), true);
    if (bytes > lines) memcpy(to + lines, from + lines, (size_t)(bytes - lines));
}

INLINE sums walk_segment(const pass *p, const walk *w, const format *f, int64_t start,
                         int64_t length, bool whole) {
    if (w->writes && !(w->by_links && whole))
        write_span(p, w, f, start, length & -write_stride(w), length == SEGMENT);
    if (!w->sums) return (sums){vec_splat(0), vec_splat(0)};
    /* Backward has two sums, and may have registers for only half of the 64 chains at a time. */
    const bool by_halves = f->of[DY] && !VEC_IS_ONE_REGISTER;
    sums total = sum_chains(p, w, f, by_halves ? 2 : 4, start, start + length, whole);
    if (by_halves)
        total = sums_add(total, sum_chains(p, w, f, 2, start + 2 * LANES, start + length, whole));
    if (f->of[SUM] && p->stream_sum) stream_sum(&w->summed, f, start, length);
    return total;
}

INLINE float fold(const format *f, vec lanes) {
    return vec_fold(f->of[X] == BF16_PAIRED ? vec_unpair(lanes) : lanes);
}

/* `pairs` over the segments works like a binary counter: a sum waits until its sibling is done. */
typedef struct waiting_sums {
    vec squares[48], products[48];
} waiting_sums;

INLINE sums add_waiting(const format *f, const waiting_sums *stack, int depth, sums total) {
    total.squares = vec_add(stack->squares[depth], total.squares);
    if (f->of[DY]) total.products = vec_add(stack->products[depth], total.products);
    return total;
}

INLINE sums walk_row(const pass *p, const walk *w, const format *f) {
    const int64_t width = p->width, in_whole_segments = w->sums ? width & -SEGMENT : 0;
    waiting_sums stack;
    int waiting = 0;
    sums total = {vec_splat(0), vec_splat(0)};
    for (int64_t start = 0; start < in_whole_segments; start += SEGMENT) {
        total = walk_segment(p, w, f, start, SEGMENT, w->unrolled);
        if (start + SEGMENT == width) break;
        for (int64_t size = SEGMENT; start & size; size *= 2)
            total = add_waiting(f, &stack, --waiting, total);
        stack.squares[waiting] = total.squares;
        if (f->of[DY]) stack.products[waiting] = total.products;
        waiting++;
    }
    if (in_whole_segments < width)
        total = walk_segment(p, w, f, in_whole_segments, width - in_whole_segments, false);
    while (waiting > 0) total = add_waiting(f, &stack, --waiting, total);
    for (int64_t i = width & -write_stride(w); w->writes && i < width; i += LANES)
        write_step(&w->written, f, &w->factors, i, width - i, false);
    return total;
}

INLINE void walk_rows(const pass *p, walk w, const format *f, batch *summed, const batch *written,
                      int64_t from, int64_t to) {
    for (int64_t j = from; j < to; j++) {
        w.sums = w.by_links || j < summed->count;
        w.summed = row_of(p, summed, j);
        w.written = row_of(p, w.writes ? written : summed, j);
        if (w.writes) w.factors.inverse = written->inverse[j], w.factors.along = written->along[j];
        if (w.writes && f->of[DY] && p->shared.partial) {
            w.factors.partial = p->shared.partial + written->group[j] * p->partial_pitch;
            w.factors.partial_is_new = j - from < p->new_rows;
        }
        const sums total = walk_row(p, &w, f);
        if (w.sums) summed->squares[j] = fold(f, total.squares);
        if (w.sums) summed->products[j] = f->of[DY] ? fold(f, total.products) : 0;
    }
}

/* Rows `from` to `to`, of `summed` as far as it has them, and of `written` unless that is NULL. */
INLINE void run_pass(const pass *p, const format *f, bool is_constant, batch *summed,
                     const batch *written, int64_t from, int64_t to) {
    walk w = {.writes = written, .factors = p->shared, .unrolled = is_constant};
    if (!f->of[DY]) w.factors.partial = NULL, w.factors.has_dsum = false;
    /* Forward in f32 waits on the cache, which does best if loads and stores take short turns. The
     * others wait on arithmetic, which does best in longer loops. */
    if (is_constant && f->of[X] == RMS_F32 && f->of[OUT] == RMS_F32 && !f->of[DY] && written &&
        to <= summed->count) {
        w.by_links = w.writes = true;
        walk_rows(p, w, f, summed, written, from, to);
    } else {
        walk_rows(p, w, f, summed, written, from, to);
    }
}

#endif
