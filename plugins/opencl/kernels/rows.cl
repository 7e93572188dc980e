/* Finding a row in each operand, and an element in a row.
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
    long dtype, start, element_stride;
} operand_row;

/* A weight's strides are zero along the rows of a sample, so this finds the sample's row of it. */
operand_row locate(global void *buffer, const operand_layout *layout,
                   const row_position *position) {
    if (layout->dtype == ABSENT) return (operand_row){0};
    long start = layout->offset + position->first_column * layout->element_stride;
    for (int axis = 0; axis < OUTER_RANK; axis++)
        start += position->outer[axis] * layout->strides[axis];
    return (operand_row){.buffer = buffer,
                         .dtype = layout->dtype,
                         .start = start,
                         .element_stride = layout->element_stride};
}

bool is_present(operand_row row) { return row.dtype != ABSENT; }

float get(operand_row row, long column) {
    return load(row.buffer, row.dtype, row.start + column * row.element_stride);
}

void put(operand_row row, long column, float value) {
    store(row.buffer, row.dtype, row.start + column * row.element_stride, value);
}
