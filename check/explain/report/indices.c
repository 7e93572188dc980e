#include "check/explain/report/indices.h"

#include <inttypes.h>

/* A list takes no further run once it is this long, so that the other results have room too. */
enum { LONGEST_LIST = 100 };

const char *row_noun(const explain_problem *problem) {
    const bool is_pixel = problem->call.options.channel_axis && !is_reduced(problem->result);
    return is_pixel ? "pixel" : "row";
}

const char *column_noun(const explain_problem *problem) {
    return problem->call.options.channel_axis ? "channel" : "column";
}

static rms_shape shape_of_input(const explain_problem *problem) {
    return rms_tensor_shape(problem->call.tensors[rms_roles[problem->result].like]);
}

/* The axes of that input along which a row lies, if it has several rows. */
static axis_set row_axes(const explain_problem *problem) {
    const call_shape *shape = &problem->shape;
    const int32_t missing_axes =
        shape->outer_rank + shape->normalized_rank - shape_of_input(problem).rank;
    return ((1U << shape->normalized_rank) - 1) << (shape->first_row_axis - missing_axes);
}

/* Appends the index of an element, with a colon for each of the `whole` axes. */
static void append_slice(text_buffer text, const explain_problem *problem,
                         element_position position, axis_set whole) {
    const operand_layout *layout = result_layout(problem);
    const rms_shape shape = shape_of_input(problem);
    const int64_t element = element_index(layout, position.row, position.column);
    int64_t stride = layout->rows * layout->width;
    append_text(text, "[");
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        stride /= shape.dims[axis];
        if (axis > 0) append_text(text, ", ");
        if (has_axis(whole, axis)) {
            append_text(text, ":");
        } else {
            append_text(text, "%" PRId64, element / stride % shape.dims[axis]);
        }
    }
    append_text(text, "]");
}

void append_index(text_buffer text, const explain_problem *problem, element_position position) {
    append_slice(text, problem, position, 0);
}

typedef void (*index_writer)(text_buffer text, const explain_problem *problem, int64_t index);

static void append_number(text_buffer text, const explain_problem *problem, int64_t index) {
    (void)problem;
    append_text(text, "%" PRId64, index);
}

static void append_row_slice(text_buffer text, const explain_problem *problem, int64_t row) {
    append_slice(text, problem, (element_position){.row = row}, row_axes(problem));
}

static void append_set(text_buffer text, const explain_problem *problem, const char *noun,
                       const index_set *set, index_writer append_one) {
    append_text(text, "%s%s ", noun, set->total > 1 ? "s" : "");
    const size_t start = strlen(text.start);
    int64_t listed = 0;
    for (int i = 0; i < set->run_count && strlen(text.start) - start < LONGEST_LIST; i++) {
        const struct index_run run = set->runs[i];
        if (i > 0) append_text(text, ", ");
        append_one(text, problem, run.first);
        listed += run.last - run.first + 1;
        if (run.last == run.first) continue;
        append_text(text, " to ");
        append_one(text, problem, run.last);
    }
    if (set->total > listed) append_text(text, " and %" PRId64 " more", set->total - listed);
}

void append_rows(text_buffer text, const explain_problem *problem, const index_set *rows) {
    const axis_set all_axes = (1U << shape_of_input(problem).rank) - 1;
    const bool is_first_index = (all_axes & ~row_axes(problem)) == 1;
    append_set(text, problem, row_noun(problem), rows,
               is_first_index ? append_number : append_row_slice);
}

void append_columns(text_buffer text, const explain_problem *problem, const index_set *columns) {
    append_set(text, problem, column_noun(problem), columns, append_number);
}
