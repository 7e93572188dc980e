/* A caller's tensors, a few rows at a time. Rows of y and dx are independent, but dweight's bits
 * depend on the row count, so each device computes it once more from all rows. */
#include "check/internal.h"

typedef struct given {
    cross_check *c;
    tensor_source from;
    rms_args call; /* resolved */
    spec forward, backward;
} given;

static spec spec_of(const rms_args *call, rms_direction direction) {
    const rms_shape x = rms_tensor_shape(call->tensors[RMS_X]);
    spec s = {.outer = {1, 1, 1}, .width = 1};
    for (int32_t axis = 0; axis < x.rank; axis++)
        *(axis < x.rank + call->options[RMS_AXIS] ? &s.outer[2] : &s.width) *= x.dims[axis];
    EACH_ROLE (r) {
        if (rms_roles[r].field.in_args[direction]) s.dtypes[r] = call->dtypes[r];
    }
    for (int o = 0; o < RMS_OPTIONS; o++) {
        if (rms_options[o].field.in_args[direction] && o != RMS_AXIS && o != RMS_ACCUMULATE)
            s.options[o] = call->options[o];
    }
    if (direction == RMS_FORWARD) return s;
    if (call->dtypes[RMS_SUM]) s.dtypes[RMS_X] = call->dtypes[RMS_SUM];
    if (!s.dtypes[RMS_DY]) s.dtypes[RMS_DY] = call->dtypes[RMS_Y];
    return s;
}

/* At least one row. */
static int64_t rows_at_once(const spec *s) { return (PIECE_ELEMENTS - 1) / s->width + 1; }

static spec piece_of(spec s, int64_t first_row) {
    const int64_t rows = row_count(&s), most = rows_at_once(&s);
    if (rows <= most) return s;
    s.first_row = first_row;
    s.all_rows = rows;
    s.outer[2] = rows - first_row < most ? rows - first_row : most;
    return s;
}

/* Those of the piece's inputs that the caller gave, and that `inputs` lacks. */
static rms_status read_inputs(const given *g, const spec *piece, arrays *inputs) {
    rms_status status = RMS_OK;
    EACH_ROLE (r) {
        const rms_tensor *tensor = g->call.tensors[r];
        if (status || !tensor || rms_roles[r].is_output || !piece->dtypes[r] || inputs->of[r])
            continue;
        status = allocate_array(piece, r, inputs);
        if (status) break;
        status = read_elements(is_one_row(r) ? (tensor_source){0} : g->from, tensor,
                               is_one_row(r) ? 0 : piece->first_row * piece->width,
                               count_of(piece, r), inputs->of[r]);
    }
    return status;
}

/* The same case with one operand, so that only that is read or drawn. */
static spec with_only(spec s, rms_role kept) {
    EACH_ROLE (r) s.dtypes[r] = r == kept ? s.dtypes[r] : RMS_DTYPE_NONE;
    return s;
}

static rms_status compare_piece(const given *g, int64_t first_row, expectation of_backward[2]) {
    const spec forward = piece_of(g->forward, first_row);
    const spec backward = piece_of(g->backward, first_row);
    arrays inputs = {0};
    expectation of_forward[2] = {0};
    rms_status status = read_inputs(g, &forward, &inputs);
    if (!status) status = compare_call(g->c, &forward, &inputs, of_forward);
    free_expectation(&of_forward[0]);
    free_expectation(&of_forward[1]);
    if (!status) status = read_inputs(g, &backward, &inputs);
    if (!status) status = compare_call(g->c, &backward, &inputs, of_backward);
    free_arrays(&inputs);
    return status;
}

/* Writes one piece of an input of backward into `all`, as compare_piece had it. */
static rms_status fill_piece(const given *g, rms_role r, int64_t first_row, rms_tensor *all) {
    const spec piece = piece_of(r == RMS_X ? g->forward : with_only(g->backward, r), first_row);
    arrays inputs = {0}, outputs = {0};
    rms_status status = read_inputs(g, &piece, &inputs);
    if (!status) status = draw_inputs(&piece, &inputs);
    if (!status && piece.dtypes[RMS_SUM])
        status = run_side(g->c->devices[0], &piece, &inputs, &outputs);
    take_sum(&inputs, &outputs);

    const int64_t count = count_of(&piece, r);
    rms_tensor *rows = NULL;
    if (!status)
        status = rms_tensor_view(all, RMS_SHAPE(count), NULL, first_row * piece.width, &rows);
    if (!status) status = rms_tensor_write(rows, inputs.of[r], rms_tensor_dtype(all), count, NULL);
    rms_tensor_release(rows);
    free_arrays(&inputs);
    free_arrays(&outputs);
    return status;
}

static bool is_host(const rms_device *device) {
    return rms_device_location(device).memory == RMS_MEMORY_HOST;
}

static void release_owner(void *tensor) { rms_tensor_release(tensor); }

/* The caller's own memory, as a tensor of `device`. */
static rms_status borrow(tensor_source from, const rms_tensor *tensor, rms_device *device,
                         rms_tensor **shared) {
    rms_tensor *fetched = NULL;
    const rms_shape shape = rms_tensor_shape(tensor);
    rms_status status = from.reader ? fetch_piece(from, tensor, 0, shape, &fetched) : RMS_OK;
    if (fetched) tensor = fetched;
    const rms_external memory = {.size = sizeof memory,
                                 .location = rms_device_location(device),
                                 .buffer = rms_tensor_buffer(tensor),
                                 .dtype = rms_tensor_dtype(tensor),
                                 .shape = shape,
                                 .strides = rms_tensor_strides(tensor),
                                 .release = release_owner,
                                 .owner = fetched};
    if (!status) status = rms_tensor_wrap(device, &memory, shared);
    if (status) rms_tensor_release(fetched);
    return status;
}

/* All of an input of backward on a device. Release it in any event. */
static rms_status gather(const given *g, rms_role r, rms_device *device, rms_tensor **all) {
    const rms_tensor *tensor =
        r == RMS_X && g->call.tensors[RMS_RESIDUAL] ? NULL : g->call.tensors[r];
    const rms_device *home = tensor ? rms_tensor_device(tensor) : NULL;
    if (home && (home == device || (is_host(home) && is_host(device))))
        return borrow(g->from, tensor, device, all);
    const spec *s = &g->backward;
    rms_status status =
        rms_tensor_empty(device, s->dtypes[r], rms_tensor_shape(g->call.tensors[RMS_X]), all);
    for (int64_t row = 0; row < row_count(s) && !status; row += rows_at_once(s))
        status = fill_piece(g, r, row, *all);
    return status;
}

static rms_status call_for_dweight(const given *g, rms_device *device, arrays *values) {
    const spec *s = &g->backward, only_weight = with_only(*s, RMS_WEIGHT);
    rms_args args = args_of(s);
    args.options[RMS_AXIS] = g->call.options[RMS_AXIS];
    placement placed[RMS_ROLES] = {0};
    fault f = {0};
    rms_status status = read_inputs(g, &only_weight, values);
    if (!status) status = allocate_array(s, RMS_DWEIGHT, values);
    EACH_ROLE (r) {
        const bool is_output = rms_roles[r].is_output;
        if (status || !s->dtypes[r]) continue;
        if (is_one_row(r)) {
            status = place(device, s, r, is_output ? NULL : values->of[r], &placed[r]);
        } else if (!is_output && !rms_roles[rms_roles[r].needs].is_output) {
            status = gather(g, r, device, &placed[r].tensor);
        }
        args.tensors[r] = placed[r].tensor;
    }
    if (!status) status = rms_run(&args);
    if (!status) status = rms_device_synchronize(device, NULL);
    if (!status) status = collect(&placed[RMS_WEIGHT], NULL, &f);
    if (!status) status = collect(&placed[RMS_DWEIGHT], values->of[RMS_DWEIGHT], &f);
    status = blame(device, s, status, &f);
    EACH_ROLE (r) release_placement(&placed[r]);
    return status;
}

static rms_status compare_dweight(const given *g, const expectation expected[2]) {
    arrays sides[2] = {0};
    rms_status status = RMS_OK;
    for (int side = 0; side < 2 && !status; side++)
        status = call_for_dweight(g, g->c->devices[side], &sides[side]);
    if (!status) compare_output(g->c, &g->backward, RMS_DWEIGHT, sides, expected);
    free_arrays(&sides[0]);
    free_arrays(&sides[1]);
    return status;
}

rms_status compare_given(cross_check *c, rms_args call, tensor_source from) {
    rms_status status = rms_resolve(&call);
    if (status) return status;
    if (rms_tensor_count(call.tensors[RMS_X]) == 0) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "x has shape %s, so there is nothing to compare",
                             rms_shape_format(rms_tensor_shape(call.tensors[RMS_X])).text);
    }
    const given g = {c, from, call, spec_of(&call, RMS_FORWARD), spec_of(&call, RMS_BACKWARD)};
    TRY(check_row_width(g.forward.width));
    const int64_t rows = row_count(&g.forward), step = rows_at_once(&g.forward);
    expectation expected[2] = {0};
    for (int64_t row = 0; row < rows && !status; row += step)
        status = compare_piece(&g, row, expected);
    if (!status && call.tensors[RMS_WEIGHT] && rows > step) status = compare_dweight(&g, expected);
    free_expectation(&expected[0]);
    free_expectation(&expected[1]);
    c->report.cases = 2;
    return status;
}
