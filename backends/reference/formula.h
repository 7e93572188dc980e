/* The formula, which reference.c includes once for each REAL. */

static REAL TYPED(scale)(const rms_call *call, int64_t i) {
    if (!call->weight) return 1;
    const REAL weight = get(row_of(call, call->weight, 0), i);
    return call->weight_offset == 0 ? weight : weight + call->weight_offset;
}

static REAL TYPED(root_mean_square)(const rms_call *call, row x) {
    REAL squares = 0;
    for (int64_t i = 0; i < call->width; i++) squares += (REAL)get(x, i) * get(x, i);
    return sqrt(squares / (REAL)call->width + call->eps);
}

/* x, residual, sum, y: [rows, width]; weight: [width] */
static void TYPED(forward)(const rms_call *call) {
    for (int64_t r = 0; r < call->rows; r++) {
        row x = row_of(call, call->x, r);
        if (call->residual) {
            add_residual(call, x, row_of(call, call->residual, r), row_of(call, call->sum, r));
            x = row_of(call, call->sum, r);
        }
        const row y = row_of(call, call->y, r);
        const REAL rms = TYPED(root_mean_square)(call, x);
        for (int64_t i = 0; i < call->width; i++) {
            REAL normalized = get(x, i) / rms;
            if (call->early_rounding)
                normalized = rms_round((double)normalized, call->early_rounding);
            set(y, i, (double)(normalized * TYPED(scale)(call, i)));
        }
    }
}

/* x, dy, dsum, dx: [rows, width]; weight, dweight: [width] */
static void TYPED(backward)(const rms_call *call) {
    REAL *total = call->dweight ? rms_address(call->scratch) : NULL; /* [width] */
    for (int64_t i = 0; total && rms_rows_before(call) == 0 && i < call->width; i++)
        total[i] = call->accumulate ? get(row_of(call, call->dweight, 0), i) : 0;

    for (int64_t r = 0; r < call->rows; r++) {
        const row x = row_of(call, call->x, r), dy = row_of(call, call->dy, r);
        const REAL rms = TYPED(root_mean_square)(call, x);

        REAL along = 0; /* mean(g · normalized): the part of g that only rescales the row */
        for (int64_t i = 0; i < call->width; i++)
            along += get(dy, i) * TYPED(scale)(call, i) * (get(x, i) / rms) / (REAL)call->width;

        for (int64_t i = 0; i < call->width; i++) {
            const REAL normalized = get(x, i) / rms, g = get(dy, i) * TYPED(scale)(call, i);
            if (total) total[i] += get(dy, i) * normalized;
            const REAL dsum = call->dsum ? get(row_of(call, call->dsum, r), i) : 0;
            const REAL dx = (g - normalized * along) / rms + dsum;
            if (call->dx) set(row_of(call, call->dx, r), i, (double)dx);
        }
    }
    for (int64_t i = 0; total && rms_rows_after(call) == 0 && i < call->width; i++)
        set(row_of(call, call->dweight, 0), i, (double)total[i]);
}

#undef REAL
#undef TYPED
