/* Backward, in two kernels. A row block is a run of consecutive rows, and its partial row is the
 * sum of dy * x_hat over those.
 *
 * In the first kernel, a work-group takes one row block at a time, and goes through its rows in
 * order. It writes their dx and dgate, and builds up the partial row in the scratch. The second
 * kernel adds the partial rows, which gives dweight. */

/* The gradient of the norm's input: (g - x_hat * mean_g_xhat) * rstd. If asked to, this adds `dsum`
 * in the same rounding as the last product. */
float norm_gradient(column_inputs in, row_stats stats, bool adds_dsum, float dsum) {
    const float g = in.dy * in.scale;
    if (stats.rescued) {
        const wide difference = fma(-(in.x * stats.rstd), stats.mean_g_xhat, (wide)g);
        return adds_dsum ? fma(difference, stats.rstd, (wide)dsum) : difference * stats.rstd;
    }
    const float rstd = stats.rstd;
    const float difference = fma(-(in.x * rstd), (float)stats.mean_g_xhat, g);
    return adds_dsum ? fma(difference, rstd, dsum) : difference * rstd;
}

typedef struct {
    float dx, dgate;
} column_gradients;

column_gradients gradients_of(const norm_params *params, column_inputs in, row_stats stats,
                              float dsum) {
    const bool has_dsum = params->dsum.dtype != ABSENT;
    if (!params->gate_is_before) {
        const float weighted = xhat_of(in.x, stats) * in.scale;
        return (column_gradients){.dx = norm_gradient(in, stats, has_dsum, dsum),
                                  .dgate = weighted * (in.ungated_dy * in.gate.slope)};
    }
    /* The norm's input was x times the gate, so its gradient splits between those two. */
    const float dproduct = norm_gradient(in, stats, false, 0);
    return (column_gradients){.dx = has_dsum ? fma(dproduct, in.gate.value, dsum)
                                             : dproduct * in.gate.value,
                              .dgate = dproduct * (in.ungated_x * in.gate.slope)};
}

/* `partials` is [row_blocks][groups][width], from params.partials_offset on. */
kernel void backward(norm_params params, global void *x, global void *weight, global void *gate,
                     global void *dy, global void *dsum, global void *dx, global void *dgate,
                     global float *partials) {
    local row_sums exchange[WORK_GROUP_SIZE];
    const long tasks = params.row_blocks * params.groups;
    for (long task = get_group_id(0); task < tasks; task += get_num_groups(0)) {
        const long first_row = task / params.groups * params.row_block_rows;
        const long end_row = min(first_row + params.row_block_rows, params.rows);
        const long partial_start = params.partials_offset + task * params.width;

        for (long row_index = first_row; row_index < end_row; row_index++) {
            row_position position;
            find_row(&params, row_index, task % params.groups, &position);
            const row_inputs row = {.params = &params,
                                    .is_backward = true,
                                    .x = locate(x, &params.x, position),
                                    .weight = locate(weight, &params.weight, position),
                                    .gate = locate(gate, &params.gate, position),
                                    .dy = locate(dy, &params.dy, position)};
            const operand_row dsum_in = locate(dsum, &params.dsum, position);
            const operand_row dx_out = locate(dx, &params.dx, position);
            const operand_row dgate_out = locate(dgate, &params.dgate, position);

            const row_stats stats = stats_of(&row, exchange);
            for (long column = get_local_id(0); column < params.width; column += WORK_GROUP_SIZE) {
                const column_inputs in = read_column(&row, column);
                const float dsum_value = is_present(dsum_in) ? get(dsum_in, column) : 0;
                const column_gradients gradients = gradients_of(&params, in, stats, dsum_value);
                put(dx_out, column, gradients.dx);
                put(dgate_out, column, gradients.dgate);
                if (params.dweight.dtype == ABSENT) continue;

                /* The scratch starts with unknown content. A column always goes to the same
                 * work-item, so this needs no barrier. */
                global float *partial = &partials[partial_start + column];
                const float so_far = row_index == first_row ? 0 : *partial;
                *partial = fma(in.dy, xhat_of(in.x, stats), so_far);
            }
        }
    }
}

/* A work-item adds one column of the partial rows pairwise, in place. dweight is always f32 here:
 * for any other dtype, the core converts it afterwards. */
kernel void finish_dweight(norm_params params, global float *partials, global float *dweight) {
    const long columns = params.groups * params.width;
    for (long column = get_global_id(0); column < columns; column += get_global_size(0)) {
        global float *terms = partials + params.partials_offset + column;
        for (long gap = 1; gap < params.row_blocks; gap *= 2) {
            for (long i = 0; i + gap < params.row_blocks; i += 2 * gap)
                terms[i * columns] += terms[(i + gap) * columns];
        }
        const float total = terms[0] + 0.0f; /* which erases the sign of a zero */
        global float *result = dweight + params.dweight.offset + column;
        *result = params.accumulate ? *result + total : total;
    }
}
