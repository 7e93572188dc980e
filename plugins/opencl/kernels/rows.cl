/* Finding a row in each operand, and reading the inputs of one column.
 *
 * With groups, each group of a row is normalized by itself. So from here on, a "row" is one group
 * of one of the call's rows. */

/* A row's coordinates along the call's outer axes, and its first column. */
typedef struct {
    long outer[OUTER_RANK];
    long first_column;
} row_position;

/* If this returned the struct, inlining it would leave an LLVM intrinsic that Oclgrind
 * cannot run. */
void find_row(const norm_params *params, long row, long group, row_position *position) {
    const long plane = row / params->outer[2], outermost = plane / params->outer[1];
    position->outer[0] = outermost;
    position->outer[1] = plane - outermost * params->outer[1];
    position->outer[2] = row - plane * params->outer[2];
    position->first_column = group * params->width;
}

/* One row of one operand. All zeros stand for an operand that the call lacks. */
typedef struct {
    global void *buffer;
    long dtype, start;
} operand_row;

/* The weight's strides are zero, so this finds the same elements of it for every row. */
operand_row locate(global void *buffer, const operand_layout *layout, row_position position) {
    long start = layout->offset + position.first_column;
    for (int axis = 0; axis < OUTER_RANK; axis++)
        start += position.outer[axis] * layout->strides[axis];
    return (operand_row){.buffer = buffer, .dtype = layout->dtype, .start = start};
}

bool is_present(operand_row row) { return row.dtype != ABSENT; }

float get(operand_row row, long column) { return load(row.buffer, row.dtype, row.start + column); }

void put(operand_row row, long column, float value) {
    store(row.buffer, row.dtype, row.start + column, value);
}

/* All that a row's stats are computed from. Only forward has a residual, and only backward a dy. */
typedef struct {
    const norm_params *params;
    bool is_backward;
    operand_row x, weight, gate, residual, dy;
} row_inputs;

/* The inputs of one column. What a call lacks has a value that changes nothing. */
typedef struct {
    float ungated_x; /* with a residual, the rounded sum */
    float ungated_dy;
    activation gate;
    float x, dy; /* as the norm sees them: a gate before it multiplies x, and one after it dy */
    float scale; /* the weight plus its offset */
} column_inputs;

column_inputs read_column(const row_inputs *row, long column) {
    const norm_params *params = row->params;
    column_inputs in = {.ungated_x = get(row->x, column),
                        .ungated_dy = row->is_backward ? get(row->dy, column) : 0,
                        .gate = {.value = 1, .slope = 1},
                        .scale = is_present(row->weight) ? get(row->weight, column) : 1};
    if (is_present(row->residual))
        in.ungated_x = round_to(in.ungated_x + get(row->residual, column), params->sum.dtype);
    /* Adding an offset of 0 would lose the sign of a weight of -0. */
    if (params->weight_offset != 0) in.scale += params->weight_offset;
    if (is_present(row->gate)) in.gate = activate(get(row->gate, column), params->gate_is_silu);
    in.x = params->gate_is_before ? in.ungated_x * in.gate.value : in.ungated_x;
    in.dy = params->gate_is_before ? in.ungated_dy : in.ungated_dy * in.gate.value;
    return in;
}
