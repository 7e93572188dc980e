/* RMSNorm and its gradients, as plainly as they can be written. For each row:
 *
 *   input = x * gate_before                      x is the stored sum, if there is a residual
 *   rms   = sqrt(mean(input²) + eps)
 *   x_hat = input / rms
 *   y     = x_hat * scale * gate_after           scale = weight + weight_offset
 *
 * One of gate_before and gate_after may be the gate's activation, and otherwise they are 1.
 *
 * reference.c includes this file once for each type to compute in. It defines REAL as that type,
 * and TYPED(name) to give the functions of each copy their own names. */

/* --- One element's factors --- */

static REAL TYPED(scale)(const rms_call *call, int64_t i) {
    if (!call->weight) return 1;
    const REAL weight = get(row_of(call, call->weight, 0), i);
    return call->weight_offset == 0 ? weight : weight + call->weight_offset; /* keeps a -0 */
}

/* Each form is used on the side where its exponential cannot overflow. */
static REAL TYPED(sigmoid)(REAL z) { return z < 0 ? exp(z) / (1 + exp(z)) : 1 / (1 + exp(-z)); }

static REAL TYPED(activation)(const rms_call *call, REAL z) {
    switch (call->gate_activation) {
    case RMS_SILU: return z * TYPED(sigmoid)(z);
    case RMS_SIGMOID: return TYPED(sigmoid)(z);
    }
    return NAN;
}

/* The activation's derivative. */
static REAL TYPED(slope)(const rms_call *call, REAL z) {
    const REAL sigmoid_slope = TYPED(sigmoid)(z) * TYPED(sigmoid)(-z);
    switch (call->gate_activation) {
    case RMS_SILU: return TYPED(sigmoid)(z) + z * sigmoid_slope;
    case RMS_SIGMOID: return sigmoid_slope;
    }
    return NAN;
}

/* gate_before or gate_after, as `order` says. */
static REAL TYPED(gate_factor)(const rms_call *call, rms_gate_order order, row_view gate,
                               int64_t i) {
    if (!call->gate || call->gate_order != order) return 1;
    return TYPED(activation)(call, get(gate, i));
}

static REAL TYPED(input)(const rms_call *call, row_view x, row_view gate, int64_t i) {
    return get(x, i) * TYPED(gate_factor)(call, RMS_GATE_BEFORE, gate, i);
}

static REAL TYPED(root_mean_square)(const rms_call *call, row_view x, row_view gate) {
    REAL sum_of_squares = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const REAL input = TYPED(input)(call, x, gate, i);
        sum_of_squares += input * input;
    }
    return sqrt(sum_of_squares / (REAL)call->width + call->eps);
}

/* --- Forward --- */

static void TYPED(forward_row)(const rms_call *call, int64_t row) {
    row_view x = row_of(call, call->x, row), gate = row_of(call, call->gate, row);
    const row_view y = row_of(call, call->y, row);
    if (call->residual) {
        if (call->gate) gate = copy_to_scratch(call, gate); /* the sum may be written over it */
        const row_view sum = row_of(call, call->sum, row);
        add_residual(call, x, row_of(call, call->residual, row), sum);
        x = sum;
    }
    const REAL rms = TYPED(root_mean_square)(call, x, gate);
    for (int64_t i = 0; i < call->width; i++) {
        REAL x_hat = TYPED(input)(call, x, gate, i) / rms;
        if (call->early_rounding) x_hat = rms_round((double)x_hat, call->early_rounding);
        REAL weighted = x_hat * TYPED(scale)(call, i);
        if (call->gate_rounding) weighted = rms_round((double)weighted, call->gate_rounding);
        set(y, i, (double)(weighted * TYPED(gate_factor)(call, RMS_GATE_AFTER, gate, i)));
    }
}

/* x, residual, gate, sum, y: [rows, width]; weight: [width] */
static void TYPED(forward)(const rms_call *call) {
    for (int64_t row = 0; row < call->rows; row++) TYPED(forward_row)(call, row);
}

/* --- Backward ---
 *
 *   dweighted = dy * gate_after
 *   g         = dweighted * scale                           the gradient of x_hat
 *   dinput    = (g - x_hat * mean(g * x_hat)) / rms
 *   dx        = dinput * gate_before + dsum
 *   dweight   = the sum of dweighted * x_hat over all rows
 *
 * The part of g that points along x_hat would only rescale the row, which the norm undoes. That is
 * why it is subtracted. Early rounding counts as the identity. */

/* `dweight` is the sum over the rows so far, [width], or NULL. */
static void TYPED(backward_row)(const rms_call *call, int64_t row, REAL *dweight) {
    const row_view x = row_of(call, call->x, row), gate = row_of(call, call->gate, row);
    const row_view dy = row_of(call, call->dy, row), dsum = row_of(call, call->dsum, row);
    const row_view dx = row_of(call, call->dx, row), dgate = row_of(call, call->dgate, row);
    const REAL rms = TYPED(root_mean_square)(call, x, gate);

    REAL mean_g_xhat = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const REAL x_hat = TYPED(input)(call, x, gate, i) / rms;
        const REAL dweighted = get(dy, i) * TYPED(gate_factor)(call, RMS_GATE_AFTER, gate, i);
        mean_g_xhat += dweighted * TYPED(scale)(call, i) * x_hat / (REAL)call->width;
    }

    for (int64_t i = 0; i < call->width; i++) {
        /* An output may be any of the inputs, so all reading comes before any writing. */
        const REAL x_hat = TYPED(input)(call, x, gate, i) / rms, scale = TYPED(scale)(call, i);
        const REAL dweighted = get(dy, i) * TYPED(gate_factor)(call, RMS_GATE_AFTER, gate, i);
        const REAL dinput = (dweighted * scale - x_hat * mean_g_xhat) / rms;
        const REAL dx_value = dinput * TYPED(gate_factor)(call, RMS_GATE_BEFORE, gate, i) +
                              (call->dsum ? get(dsum, i) : 0);
        if (call->dgate) {
            const REAL dactivation = call->gate_order == RMS_GATE_BEFORE
                                         ? dinput * get(x, i)
                                         : get(dy, i) * x_hat * scale;
            set(dgate, i, (double)(dactivation * TYPED(slope)(call, get(gate, i))));
        }
        if (call->dx) set(dx, i, (double)dx_value);
        if (dweight) dweight[i] += dweighted * x_hat;
    }
}

/* x, gate, dy, dsum, dx, dgate: [rows, width]; weight, dweight: [width]
 *
 * The core may hand over a call in pieces, a range of rows at a time, which share one scratch. So
 * the sum for dweight is kept there: the first piece starts it, and the last piece rounds and
 * stores it. */
static void TYPED(backward)(const rms_call *call) {
    const row_view dweight = row_of(call, call->dweight, 0);
    REAL *running_sum = call->dweight ? rms_address(call->scratch) : NULL;
    if (running_sum && call->rows_before == 0) {
        for (int64_t i = 0; i < call->width; i++)
            running_sum[i] = call->accumulate ? get(dweight, i) : 0;
    }
    for (int64_t row = 0; row < call->rows; row++) TYPED(backward_row)(call, row, running_sum);
    if (running_sum && call->rows_after == 0) {
        for (int64_t i = 0; i < call->width; i++) set(dweight, i, (double)running_sum[i]);
    }
}

#undef REAL
#undef TYPED
