/* Forward. A work-group takes one row at a time: it sums the row, and then reads it again to write
 * the outputs. Each work-item reads all inputs of a column before it writes that column, so an
 * output may lie over an input. */

float y_of(const norm_params *params, const column_inputs *in, row_stats stats) {
    const float z = z_of(params, in, stats);
    if (params->has_activation) return silu(round_to(z, params->activation_rounding)).value;
    return params->gate_is_before ? z : round_to(z, params->gate_rounding) * in->gate.value;
}

kernel void forward(norm_params params, global void *x, global void *weight, global void *bias,
                    global void *gate, global void *residual, global void *y, global void *sum) {
    local row_sums exchange[WORK_GROUP_SIZE];
    const long tasks = params.samples * params.sample_rows * params.groups;
    for (long task = get_group_id(0); task < tasks; task += get_num_groups(0)) {
        row_position position;
        find_row(&params, task / params.groups, task % params.groups, &position);
        const row_inputs row = {.params = &params,
                                .is_backward = false,
                                .x = locate(x, &params.x, &position),
                                .weight = locate(weight, &params.weight, &position),
                                .bias = locate(bias, &params.bias, &position),
                                .gate = locate(gate, &params.gate, &position),
                                .residual = locate(residual, &params.residual, &position)};
        const operand_row y_out = locate(y, &params.y, &position);
        const operand_row sum_out = locate(sum, &params.sum, &position);

        const row_stats stats = stats_of(&row, exchange);
        for (long column = get_local_id(0); column < params.width; column += WORK_GROUP_SIZE) {
            const column_inputs in = read_column(&row, column);
            put(sum_out, column, in.ungated_x);
            put(y_out, column, y_of(&params, &in, stats));
        }
    }
}
