/* The formula, which reference.c includes once for each REAL. The core serves groups. */

static REAL TYPED(scale)(const rms_call *call, int64_t i) {
    if (!call->weight) return 1;
    const REAL weight = get(row_of(call, call->weight, 0), i);
    return call->weight_offset == 0 ? weight : weight + call->weight_offset;
}

static REAL TYPED(sigmoid)(REAL z) { return z < 0 ? exp(z) / (1 + exp(z)) : 1 / (1 + exp(-z)); }

/* What multiplies element i at that place: the gate's activation, or else 1. */
static REAL TYPED(gate_at)(const rms_call *call, rms_gate_order place, row gate, int64_t i) {
    if (!call->gate || call->gate_order != place) return 1;
    const REAL z = get(gate, i);
    return call->gate_activation == RMS_SILU ? z * TYPED(sigmoid)(z) : TYPED(sigmoid)(z);
}

/* The activation's derivative. */
static REAL TYPED(slope)(const rms_call *call, REAL z) {
    const REAL of_sigmoid = TYPED(sigmoid)(z) * TYPED(sigmoid)(-z);
    return call->gate_activation == RMS_SILU ? TYPED(sigmoid)(z) + z * of_sigmoid : of_sigmoid;
}

/* What is normalized. */
static REAL TYPED(input)(const rms_call *call, row x, row gate, int64_t i) {
    return get(x, i) * TYPED(gate_at)(call, RMS_GATE_BEFORE, gate, i);
}

static REAL TYPED(root_mean_square)(const rms_call *call, row x, row gate) {
    REAL squares = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const REAL input = TYPED(input)(call, x, gate, i);
        squares += input * input;
    }
    return sqrt(squares / (REAL)call->width + call->eps);
}

/* x, residual, gate, sum, y: [rows, width]; weight: [width] */
static void TYPED(forward)(const rms_call *call) {
    for (int64_t r = 0; r < call->rows; r++) {
        row x = row_of(call, call->x, r), gate = row_of(call, call->gate, r);
        if (call->residual) {
            if (call->gate) gate = saved(call, gate); /* the sum may be written over it */
            add_residual(call, x, row_of(call, call->residual, r), row_of(call, call->sum, r));
            x = row_of(call, call->sum, r);
        }
        const row y = row_of(call, call->y, r);
        const REAL rms = TYPED(root_mean_square)(call, x, gate);
        for (int64_t i = 0; i < call->width; i++) {
            REAL normalized = TYPED(input)(call, x, gate, i) / rms;
            if (call->early_rounding)
                normalized = rms_round((double)normalized, call->early_rounding);
            REAL weighted = normalized * TYPED(scale)(call, i);
            if (call->gate_rounding) weighted = rms_round((double)weighted, call->gate_rounding);
            set(y, i, (double)(weighted * TYPED(gate_at)(call, RMS_GATE_AFTER, gate, i)));
        }
    }
}

/* x, gate, dy, dsum, dx, dgate: [rows, width]; weight, dweight: [width] */
static void TYPED(backward)(const rms_call *call) {
    REAL *total = call->dweight ? rms_address(call->scratch) : NULL; /* [width] */
    for (int64_t i = 0; total && call->rows_before == 0 && i < call->width; i++)
        total[i] = call->accumulate ? get(row_of(call, call->dweight, 0), i) : 0;

    for (int64_t r = 0; r < call->rows; r++) {
        const row x = row_of(call, call->x, r), dy = row_of(call, call->dy, r);
        const row gate = row_of(call, call->gate, r);
        const REAL rms = TYPED(root_mean_square)(call, x, gate);

        REAL along = 0; /* mean(g · normalized): the part of g that only rescales the row */
        for (int64_t i = 0; i < call->width; i++) {
            const REAL dweighted = get(dy, i) * TYPED(gate_at)(call, RMS_GATE_AFTER, gate, i);
            along += dweighted * TYPED(scale)(call, i) * (TYPED(input)(call, x, gate, i) / rms) /
                     (REAL)call->width;
        }

        for (int64_t i = 0; i < call->width; i++) {
            const REAL normalized = TYPED(input)(call, x, gate, i) / rms,
                       scale = TYPED(scale)(call, i);
            const REAL dweighted = get(dy, i) * TYPED(gate_at)(call, RMS_GATE_AFTER, gate, i);
            const REAL dinput = (dweighted * scale - normalized * along) / rms;
            const REAL dsum = call->dsum ? get(row_of(call, call->dsum, r), i) : 0;
            const REAL dx = dinput * TYPED(gate_at)(call, RMS_GATE_BEFORE, gate, i) + dsum;
            if (total) total[i] += dweighted * normalized;
            if (call->dgate) {
                const REAL dactivation = call->gate_order == RMS_GATE_BEFORE
                                             ? dinput * get(x, i)
                                             : get(dy, i) * normalized * scale;
                set(row_of(call, call->dgate, r), i,
                    (double)(dactivation * TYPED(slope)(call, get(gate, i))));
            }
            if (call->dx) set(row_of(call, call->dx, r), i, (double)dx);
        }
    }
    for (int64_t i = 0; total && call->rows_after == 0 && i < call->width; i++)
        set(row_of(call, call->dweight, 0), i, (double)total[i]);
}

#undef REAL
#undef TYPED
