/* The steps that concern a single column of a row: reading its inputs, and taking it from x to z,
 * which is the value that the activation, or a gate after the norm, applies to. Forward and
 * backward share these, and so see the same values. */

/* All that a column needs to know about its row as a whole. stats.cl computes it. */
typedef struct {
    wide rstd;        /* 1 / sqrt(mean square + eps), or its like for an L2 statistic */
    wide mean_g_xhat; /* backward only */
    bool rescued;     /* the row's values are too large or too small to work with in f32 */
} row_stats;

/* All that a row's stats are computed from. Only forward has a residual, and only backward a dy. */
typedef struct {
    const norm_params *params;
    operand_row x, weight, bias, gate, residual, dy;
    bool is_backward;
    row_stats forward_stats; /* only in a backward through the activation */
} row_inputs;

/* The inputs of one column. What a call lacks has a value that changes nothing. */
typedef struct {
    float ungated_x; /* with a residual, the sum */
    float dy;
    activation gate;
    float scale; /* the weight plus its offset */
    float bias;
    float x;       /* what is normalized: a gate before the norm has multiplied it */
    float dz;      /* dy, taken back through the activation or through a gate after the norm */
    float norm_dy; /* dz, taken back through the factor */
} column_inputs;

float xhat_of(float x, row_stats stats) {
    return stats.rescued ? (float)(x * stats.rstd) : x * (float)stats.rstd;
}

/* A backward call has none of these roundings. */
float z_of(const norm_params *params, const column_inputs *in, row_stats stats) {
    float value = round_to(xhat_of(in->x, stats), params->early_rounding);
    if (params->factor != 1) value = round_to(value * params->factor, params->early_rounding);
    return round_to(value * in->scale, params->bias_rounding) + in->bias;
}

column_inputs read_column(const row_inputs *row, long column) {
    const norm_params *params = row->params;
    /* Adding +0 would lose the sign of a -0. So the missing bias is -0, and an offset of 0 is not
     * added at all. */
    column_inputs in = {.ungated_x = get(row->x, column),
                        .gate = {.value = 1, .slope = 1},
                        .scale = is_present(row->weight) ? get(row->weight, column) : 1,
                        .bias = is_present(row->bias) ? get(row->bias, column) : -0.0f};
    if (params->weight_offset != 0) in.scale += params->weight_offset;
    if (is_present(row->residual))
        in.ungated_x = round_to(in.ungated_x + get(row->residual, column), params->sum_rounding);
    if (is_present(row->gate)) in.gate = activate(get(row->gate, column), params->gate_is_silu);
    in.x = params->gate_is_before ? in.ungated_x * in.gate.value : in.ungated_x;
    if (!row->is_backward) return in;

    in.dy = get(row->dy, column);
    in.dz = params->gate_is_before ? in.dy : in.dy * in.gate.value;
    if (params->has_activation) in.dz = in.dy * silu(z_of(params, &in, row->forward_stats)).slope;
    in.norm_dy = in.dz * params->factor;
    return in;
}
