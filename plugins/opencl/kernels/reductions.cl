/* dweight and dbias, which are sums over the rows of a sample, in the order that
 * docs/reference/numerics.md defines. A row block is a run of consecutive rows, and its partial row
 * is the sum over those.
 *
 * The backward kernel builds up the partial rows in the scratch, and `finish_sums` then adds them.
 * For each of the two sums, the scratch holds [samples][row blocks][groups][width] floats. */

/* A row block, as far as it lies in this call. Its rows are numbered within the call. */
typedef struct {
    long first_row, end_row;
    bool is_begun; /* by an earlier piece, so its partial row is to be continued */
    long partial;  /* where its partial row starts among those of one sum */
} row_block;

long partial_row_start(const norm_params *params, long sample, long block) {
    return (sample * params->blocks.per_sample + block) * params->groups * params->width;
}

/* `index` counts the row blocks that this call reaches, sample after sample. This fills in a struct
 * for the same reason that find_row does. */
void find_row_block(const norm_params *params, long index, row_block *found) {
    const row_blocks *blocks = &params->blocks;
    const long sample = index / blocks->reached;
    const long block = blocks->first_reached + index - sample * blocks->reached;
    const long sample_start = sample * params->sample_rows;
    const long start = block * blocks->rows - params->rows_before;
    found->first_row = sample_start + max(start, 0L);
    found->end_row = sample_start + min(start + blocks->rows, params->sample_rows);
    found->is_begun = start < 0;
    found->partial = partial_row_start(params, sample, block);
}

/* Adds one column of a sample's partial rows pairwise, in place, and stores the total. */
void finish_column(const norm_params *params, global float *terms, operand_row sum, long column) {
    const long count = params->blocks.per_sample, stride = params->groups * params->width;
    for (long gap = 1; gap < count; gap *= 2) {
        for (long i = 0; i + gap < count; i += 2 * gap)
            terms[i * stride] += terms[(i + gap) * stride];
    }
    const float total = terms[0] + 0.0f; /* which erases the sign of a zero */
    put(sum, column, params->accumulate ? get(sum, column) + total : total);
}

/* A work-item takes one column of one sample at a time. */
kernel void finish_sums(norm_params params, global float *scratch, global void *dweight,
                        global void *dbias) {
    const long columns = params.groups * params.width, tasks = params.samples * columns;
    for (long task = get_global_id(0); task < tasks; task += get_global_size(0)) {
        const long sample = task / columns, column = task - sample * columns;
        row_position position;
        find_row(&params, sample * params.sample_rows, 0, &position);
        const operand_row dweight_out = locate(dweight, &params.dweight, &position);
        const operand_row dbias_out = locate(dbias, &params.dbias, &position);

        const long partial = partial_row_start(&params, sample, 0) + column;
        if (is_present(dweight_out))
            finish_column(&params, &scratch[params.dweight_partials + partial], dweight_out,
                          column);
        if (is_present(dbias_out))
            finish_column(&params, &scratch[params.dbias_partials + partial], dbias_out, column);
    }
}
