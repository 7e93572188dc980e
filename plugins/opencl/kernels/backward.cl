/* Backward. A work-group takes one row block at a time, and goes through its rows in order. It
 * writes their dx and dgate, and adds their terms to the partial rows of dweight and dbias. */

/* The gradient of the norm's input: (g - x_hat * mean_g_xhat) * rstd. If asked to, this adds `dsum`
 * in the same rounding as the last product. */
float norm_gradient(const column_inputs *in, row_stats stats, bool adds_dsum, float dsum) {
    const float g = in->norm_dy * in->scale;
    if (stats.rescued) {
        const wide difference = fma(-(in->x * stats.rstd), stats.mean_g_xhat, (wide)g);
        return adds_dsum ? fma(difference, stats.rstd, (wide)dsum) : difference * stats.rstd;
    }
    const float rstd = stats.rstd;
    const float difference = fma(-(in->x * rstd), (float)stats.mean_g_xhat, g);
    return adds_dsum ? fma(difference, rstd, dsum) : difference * rstd;
}

typedef struct {
    float dx, dgate;
} column_gradients;

column_gradients gradients_of(const norm_params *params, const column_inputs *in, row_stats stats,
                              float dsum) {
    const bool has_dsum = params->dsum.dtype != ABSENT;
    if (!params->gate_is_before) {
        column_gradients gradients = {.dx = norm_gradient(in, stats, has_dsum, dsum)};
        if (params->dgate.dtype != ABSENT)
            gradients.dgate = z_of(params, in, stats) * (in->dy * in->gate.slope);
        return gradients;
    }
    /* The norm's input was x times the gate, so its gradient splits between those two. */
    const float dproduct = norm_gradient(in, stats, false, 0);
    return (column_gradients){.dx = has_dsum ? fma(dproduct, in->gate.value, dsum)
                                             : dproduct * in->gate.value,
                              .dgate = dproduct * (in->ungated_x * in->gate.slope)};
}

/* The activation's slope needs z, and so the row's stats as forward has them. Only then can
 * backward's sums start. This is a loop so that the sums, which are most of the kernel, are
 * compiled only once. The whole work-group must call it. */
row_stats backward_stats_of(row_inputs *row, local row_sums *exchange) {
    row->is_backward = !row->params->has_activation;
    for (;;) {
        const row_stats stats = stats_of(row, exchange);
        if (row->is_backward) return stats;
        row->forward_stats = stats;
        row->is_backward = true;
    }
}

/* Adds one row's terms to a column of the partial rows, which is at `index` in each sum's part of
 * the scratch. That has unknown content until a block's first row is added. A column always goes to
 * the same work-item, so this needs no barrier. */
void add_terms(const norm_params *params, const column_inputs *in, row_stats stats,
               global float *scratch, long index, bool is_first) {
    if (params->dweight.dtype != ABSENT) {
        global float *partial = &scratch[params->dweight_partials + index];
        *partial = fma(in->norm_dy, xhat_of(in->x, stats), is_first ? 0 : *partial);
    }
    if (params->dbias.dtype != ABSENT) {
        global float *partial = &scratch[params->dbias_partials + index];
        *partial = (is_first ? 0 : *partial) + in->dz;
    }
}

kernel void backward(norm_params params, global void *x, global void *weight, global void *bias,
                     global void *gate, global void *dy, global void *dsum, global void *dx,
                     global void *dgate, global float *scratch) {
    local row_sums exchange[WORK_GROUP_SIZE];
    const long tasks = params.samples * params.blocks.reached * params.groups;
    for (long task = get_group_id(0); task < tasks; task += get_num_groups(0)) {
        row_block block;
        find_row_block(&params, task / params.groups, &block);

        for (long row_index = block.first_row; row_index < block.end_row; row_index++) {
            row_position position;
            find_row(&params, row_index, task % params.groups, &position);
            row_inputs row = {.params = &params,
                              .x = locate(x, &params.x, &position),
                              .weight = locate(weight, &params.weight, &position),
                              .bias = locate(bias, &params.bias, &position),
                              .gate = locate(gate, &params.gate, &position),
                              .dy = locate(dy, &params.dy, &position)};
            const operand_row dsum_in = locate(dsum, &params.dsum, &position);
            const operand_row dx_out = locate(dx, &params.dx, &position);
            const operand_row dgate_out = locate(dgate, &params.dgate, &position);
            const long partial = block.partial + position.first_column;
            const bool is_first = row_index == block.first_row && !block.is_begun;

            const row_stats stats = backward_stats_of(&row, exchange);
            for (long column = get_local_id(0); column < params.width; column += WORK_GROUP_SIZE) {
                const column_inputs in = read_column(&row, column);
                const float dsum_value = is_present(dsum_in) ? get(dsum_in, column) : 0;
                const column_gradients gradients = gradients_of(&params, &in, stats, dsum_value);
                put(dx_out, column, gradients.dx);
                put(dgate_out, column, gradients.dgate);
                add_terms(&params, &in, stats, scratch, partial + column, is_first);
            }
        }
    }
}
