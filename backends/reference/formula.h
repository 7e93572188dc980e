/* RMSNorm and its gradients, as plainly as they can be written. For each row:
 *
 *   input    = x * gate_before                   x is the sum, if there is a residual
 *   divisor  = sqrt(mean(input²) + eps)          or one of the L2 forms
 *   x_hat    = input / divisor
 *   weighted = x_hat * factor * scale + bias     scale = weight + weight_offset
 *   y        = weighted * gate_after             or silu(weighted)
 *
 * One of gate_before and gate_after may be the gate's activation, and otherwise they are 1.
 *
 * reference.c includes this file once for each type to compute in. It defines REAL as that type,
 * and TYPED(name) to give the functions of each copy their own names. */

/* --- One element's factors --- */

static REAL TYPED(scale)(const rms_call *call, const row_operands *row, int64_t i) {
    if (!call->weight) return 1;
    const REAL weight = get(row->weight, i);
    return call->weight_offset == 0 ? weight : weight + call->weight_offset; /* keeps a -0 */
}

/* Each form is used on the side where its exponential cannot overflow. */
static REAL TYPED(sigmoid)(REAL z) { return z < 0 ? exp(z) / (1 + exp(z)) : 1 / (1 + exp(-z)); }

static REAL TYPED(activation)(rms_activation function, REAL z) {
    switch (function) {
    case RMS_GATE_SILU: return z * TYPED(sigmoid)(z);
    case RMS_GATE_SIGMOID: return TYPED(sigmoid)(z);
    }
    return NAN;
}

/* The activation's derivative. */
static REAL TYPED(slope)(rms_activation function, REAL z) {
    const REAL sigmoid_slope = TYPED(sigmoid)(z) * TYPED(sigmoid)(-z);
    switch (function) {
    case RMS_GATE_SILU: return TYPED(sigmoid)(z) + z * sigmoid_slope;
    case RMS_GATE_SIGMOID: return sigmoid_slope;
    }
    return NAN;
}

/* gate_before or gate_after, as `order` says. */
static REAL TYPED(gate_factor)(const rms_call *call, rms_gate_order order, const row_operands *row,
                               int64_t i) {
    if (!call->gate || call->gate_order != order) return 1;
    return TYPED(activation)(call->gate_activation, get(row->gate, i));
}

static REAL TYPED(input)(const rms_call *call, const row_operands *row, int64_t i) {
    return get(row->x, i) * TYPED(gate_factor)(call, RMS_GATE_BEFORE, row, i);
}

static REAL TYPED(rounded)(REAL value, rms_dtype rounding) {
    return rounding ? rms_round((double)value, rounding) : value;
}

/* Backward has no roundings, so it gets the unrounded value from this. */
static REAL TYPED(weighted)(const rms_call *call, const row_operands *row, int64_t i, REAL x_hat) {
    REAL value = TYPED(rounded)(x_hat, call->early_rounding);
    value = TYPED(rounded)(value * factor_of(call), call->early_rounding);
    value *= TYPED(scale)(call, row, i);
    return call->bias ? TYPED(rounded)(value, call->bias_rounding) + get(row->bias, i) : value;
}

/* --- The statistic --- */

/* Sets `is_clamped` if the divisor is eps, and so does not depend on the row. */
static REAL TYPED(divisor)(const rms_call *call, const row_operands *row, bool *is_clamped) {
    REAL sum_of_squares = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const REAL input = TYPED(input)(call, row, i);
        sum_of_squares += input * input;
    }
    *is_clamped = false;
    switch (call->statistic) {
    case RMS_STATISTIC_RMS: return sqrt(sum_of_squares / (REAL)call->width + call->eps);
    case RMS_STATISTIC_L2: return sqrt(sum_of_squares + call->eps);
    case RMS_STATISTIC_L2_CLAMPED:
        *is_clamped = sqrt(sum_of_squares) < call->eps;
        return *is_clamped ? call->eps : sqrt(sum_of_squares);
    }
    return NAN;
}

/* --- Forward --- */

static void TYPED(forward_row)(const rms_call *call, int64_t index) {
    row_operands row = operands_of_row(call, index);
    if (call->residual) add_residual(call, &row);
    bool is_clamped;
    const REAL divisor = TYPED(divisor)(call, &row, &is_clamped);
    for (int64_t i = 0; i < call->width; i++) {
        REAL value = TYPED(weighted)(call, &row, i, TYPED(input)(call, &row, i) / divisor);
        value = TYPED(rounded)(value, call->gate_rounding) *
                TYPED(gate_factor)(call, RMS_GATE_AFTER, &row, i);
        if (call->activation == RMS_ACTIVATION_SILU)
            value =
                TYPED(activation)(RMS_GATE_SILU, TYPED(rounded)(value, call->activation_rounding));
        set(row.y, i, (double)value);
    }
}

/* x, residual, gate, sum, y: [rows, width]; weight, bias: [width] */
static void TYPED(forward)(const rms_call *call) {
    for (int64_t row = 0; row < call->rows; row++) TYPED(forward_row)(call, row);
}

/* --- Backward ---
 *
 *   dweighted = dy * gate_after                             or dy times silu's slope
 *   g         = dweighted * factor * scale                  the gradient of x_hat
 *   dinput    = (g - x_hat * mean(g * x_hat)) / divisor     with a sum for the mean in an L2 form
 *   dx        = dinput * gate_before + dsum
 *   dweight   = the sum of dweighted * factor * x_hat over all rows
 *   dbias     = the sum of dweighted over all rows
 *
 * The part of g that points along x_hat would only rescale the row, which the norm undoes unless it
 * is clamped. That is why it is subtracted. Early rounding counts as the identity. */

static REAL TYPED(dweighted)(const rms_call *call, const row_operands *row, int64_t i, REAL x_hat) {
    if (call->activation == RMS_ACTIVATION_SILU)
        return get(row->dy, i) * TYPED(slope)(RMS_GATE_SILU, TYPED(weighted)(call, row, i, x_hat));
    return get(row->dy, i) * TYPED(gate_factor)(call, RMS_GATE_AFTER, row, i);
}

/* `dweight` and `dbias` are the sums over the rows so far, [width], or NULL. */
static void TYPED(backward_row)(const rms_call *call, int64_t index, REAL *dweight, REAL *dbias) {
    const row_operands row = operands_of_row(call, index);
    bool is_clamped;
    const REAL divisor = TYPED(divisor)(call, &row, &is_clamped), factor = factor_of(call);

    const REAL count = call->statistic == RMS_STATISTIC_RMS ? (REAL)call->width : 1;
    REAL mean_g_xhat = 0;
    for (int64_t i = 0; i < call->width && !is_clamped; i++) {
        const REAL x_hat = TYPED(input)(call, &row, i) / divisor;
        const REAL dweighted = TYPED(dweighted)(call, &row, i, x_hat);
        mean_g_xhat += dweighted * factor * TYPED(scale)(call, &row, i) * x_hat / count;
    }

    for (int64_t i = 0; i < call->width; i++) {
        /* An output may be any of the inputs, so all reading comes before any writing. */
        const REAL x_hat = TYPED(input)(call, &row, i) / divisor;
        const REAL scale = TYPED(scale)(call, &row, i);
        const REAL dweighted = TYPED(dweighted)(call, &row, i, x_hat);
        const REAL dinput = (dweighted * factor * scale - x_hat * mean_g_xhat) / divisor;
        const REAL dx = dinput * TYPED(gate_factor)(call, RMS_GATE_BEFORE, &row, i) +
                        (call->dsum ? get(row.dsum, i) : 0);
        if (call->dgate) {
            const REAL dactivation = call->gate_order == RMS_GATE_BEFORE
                                         ? dinput * get(row.x, i)
                                         : get(row.dy, i) * x_hat * scale;
            const REAL slope = TYPED(slope)(call->gate_activation, get(row.gate, i));
            set(row.dgate, i, (double)(dactivation * slope));
        }
        if (call->dx) set(row.dx, i, (double)dx);
        if (dweight) dweight[i] += dweighted * factor * x_hat;
        if (dbias) dbias[i] += dweighted;
    }
}

/* The core may hand over a call in pieces, a range of rows at a time, which share one scratch. So
 * the sums for dweight and dbias are kept there: the first piece starts them, and the last piece
 * rounds and stores them. */

static REAL *TYPED(begin_sum)(const rms_call *call, const rms_operand *output, int row_of_scratch) {
    if (!output) return NULL;
    REAL *sum = (REAL *)rms_address(call->scratch) + row_of_scratch * call->width;
    for (int64_t i = 0; i < call->width && call->rows_before == 0; i++)
        sum[i] = call->accumulate ? get(row_of(call, output, 0), i) : 0;
    return sum;
}

static void TYPED(end_sum)(const rms_call *call, const rms_operand *output, const REAL *sum) {
    if (!sum || call->rows_after > 0) return;
    for (int64_t i = 0; i < call->width; i++) set(row_of(call, output, 0), i, (double)sum[i]);
}

/* x, gate, dy, dsum, dx, dgate: [rows, width]; weight, bias, dweight, dbias: [width] */
static void TYPED(backward)(const rms_call *call) {
    REAL *dweight = TYPED(begin_sum)(call, call->dweight, 0);
    REAL *dbias = TYPED(begin_sum)(call, call->dbias, dweight ? 1 : 0);
    for (int64_t row = 0; row < call->rows; row++) TYPED(backward_row)(call, row, dweight, dbias);
    TYPED(end_sum)(call, call->dweight, dweight);
    TYPED(end_sum)(call, call->dbias, dbias);
}

#undef REAL
#undef TYPED
