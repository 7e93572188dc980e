/* The sums over a row, in the order that docs/reference/numerics.md defines. That order is what
 * gives every backend the same bits. One work-group takes the row:
 *
 *   1. A row is cut into segments of 256 elements. Each segment makes 64 chains, running sums of
 *      every 64th element. Those count as four vectors of 16 lanes.
 *   2. All vectors are added pairwise, as a binary tree. A work-item always works on one lane, and
 *      so 16 neighbouring work-items hold a vector. Each set of 16 adds up one subtree by itself,
 *      and the subtrees are then added in local memory.
 *   3. The fold adds the 16 lanes of the result. */

enum {
    LANES = 16,
    SEGMENT_VECTORS = 4,
    SEGMENT_ELEMENTS = 256,
    SUBTREES = WORK_GROUP_SIZE / LANES,
    MAX_TREE_DEPTH = 32
};

/* The sums are taken in f32, unless `in_f64` is passed. Either way they are held as `wide`, which
 * is double if the device has it, and otherwise float. */
typedef struct {
    wide squares;             /* of x */
    wide products;            /* of x and g, the gradient of x_hat; backward only */
    bool has_nonzero_product; /* g and x are both nonzero somewhere, even if that underflows */
} row_sums;

wide multiply_add(float a, float b, wide total, bool in_f64) {
    return in_f64 ? fma((wide)a, (wide)b, total) : fma(a, b, (float)total);
}

wide add(wide a, wide b, bool in_f64) { return in_f64 ? a + b : (float)a + (float)b; }

row_sums add_sums(row_sums a, row_sums b, bool in_f64) {
    return (row_sums){.squares = add(a.squares, b.squares, in_f64),
                      .products = add(a.products, b.products, in_f64),
                      .has_nonzero_product = a.has_nonzero_product || b.has_nonzero_product};
}

/* One lane of a segment's four vectors, added pairwise. Neighbouring work-items load neighbouring
 * elements. */
row_sums sum_segment(const row_inputs *row, long segment, int lane, bool in_f64) {
    row_sums chains[SEGMENT_VECTORS] = {0};
#pragma unroll 1 /* sixteen copies of read_column would make the kernels several times larger */
    for (int step = 0; step < SEGMENT_ELEMENTS / LANES; step++) {
        const long column = segment * SEGMENT_ELEMENTS + step * LANES + lane;
        if (column >= row->params->width) break;
        const column_inputs in = read_column(row, column);
        const float g = in.norm_dy * in.scale;
        row_sums *chain = &chains[step % SEGMENT_VECTORS];
        chain->squares = multiply_add(in.x, in.x, chain->squares, in_f64);
        if (row->is_backward) chain->products = multiply_add(g, in.x, chain->products, in_f64);
        chain->has_nonzero_product |= g != 0 && in.x != 0;
    }
    return add_sums(add_sums(chains[0], chains[1], in_f64), add_sums(chains[2], chains[3], in_f64),
                    in_f64);
}

/* One lane of one subtree. A subtree is a run of segments whose length is a power of two. */
row_sums sum_subtree(const row_inputs *row, int subtree, int lane, bool in_f64) {
    const long segments = (row->params->width - 1) / SEGMENT_ELEMENTS + 1;
    long length = 1;
    while (length * SUBTREES < segments) length *= 2;
    const long first = subtree * length, end = min(first + length, segments);

    /* A finished branch waits on this stack for its sibling. Each trailing 1 bit in a segment's
     * number stands for one branch that it completes, as in the carries of a binary counter. */
    row_sums stack[MAX_TREE_DEPTH];
    int depth = 0;
    for (long segment = first; segment < end; segment++) {
        row_sums branch = sum_segment(row, segment, lane, in_f64);
        for (long carry = segment - first; carry & 1; carry >>= 1)
            branch = add_sums(stack[--depth], branch, in_f64);
        stack[depth++] = branch;
    }
    row_sums total = {0};
    while (depth > 0) total = add_sums(stack[--depth], total, in_f64);
    return total;
}

/* The whole work-group must call this, and every work-item gets the result. `exchange` has an entry
 * for each work-item. */
row_sums sum_row(const row_inputs *row, bool in_f64, local row_sums *exchange) {
    const int item = get_local_id(0);
    exchange[item] = sum_subtree(row, item / LANES, item % LANES, in_f64);
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item < LANES) {
        for (int gap = LANES; gap < WORK_GROUP_SIZE; gap *= 2) {
            for (int i = item; i < WORK_GROUP_SIZE; i += 2 * gap)
                exchange[i] = add_sums(exchange[i], exchange[i + gap], in_f64);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item == 0) {
        for (int gap = LANES / 2; gap > 0; gap /= 2) {
            for (int i = 0; i < gap; i++)
                exchange[i] = add_sums(exchange[i], exchange[i + gap], in_f64);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const row_sums total = exchange[0];
    /* The next sum reuses `exchange`. And an output may lie over an input, so every work-item must
     * have read its inputs before any goes on to write. */
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    return total;
}
