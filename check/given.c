/* A caller's tensors, a few rows at a time. Rows of y and dx are independent, but dweight's bits
 * depend on the row count, so each device computes it once more from all rows. */
#include "internal.h"

typedef struct given {
    comparison *c;
    origin from;
    const rms_tensor *tensors[ROLES];
    int32_t normalized_rank;
    spec forward, backward;
} given;

static rms_status check_like_x(const rms_tensor *tensor, role r, rms_shape x) {
    if (!tensor || same_shape(rms_tensor_shape(tensor), x)) return RMS_OK;
    return rms_set_error(RMS_ERROR_ARGUMENT, "%s has shape %s, but x has %s", role_names[r],
                         rms_shape_format(rms_tensor_shape(tensor)).text, rms_shape_format(x).text);
}

/* The devices see only rows by width, so shapes are checked here. */
static rms_status measure(const rms_check_args *args, int32_t rank, int64_t *rows, int64_t *width) {
    const rms_shape x = rms_tensor_shape(args->x);
    const rms_shape weight = args->weight ? rms_tensor_shape(args->weight) : RMS_SHAPE(0);
    if (rank < 1 || rank > x.rank) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "cannot normalize %d dimensions of x, of shape %s",
                             rank, rms_shape_format(x).text);
    }
    if (rms_tensor_count(args->x) == 0) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "x has shape %s, so there is nothing to compare",
                             rms_shape_format(x).text);
    }
    rms_shape normalized = {.rank = rank};
    *width = 1;
    for (int32_t i = 0; i < rank; i++) *width *= normalized.dims[i] = x.dims[x.rank - rank + i];
    *rows = rms_tensor_count(args->x) / *width;
    if (args->weight && !same_shape(weight, normalized) && !same_shape(weight, RMS_SHAPE(*width))) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "weight has shape %s, but x is normalized over %s",
                             rms_shape_format(weight).text, rms_shape_format(normalized).text);
    }
    const rms_status status = check_like_x(args->residual, RESIDUAL, x);
    return status ? status : check_like_x(args->dy, DY, x);
}

static rms_dtype dtype_or(const rms_tensor *tensor, rms_dtype otherwise) {
    return tensor ? rms_tensor_dtype(tensor) : otherwise;
}

static void make_specs(given *g, const rms_check_args *args, int64_t rows, int64_t width) {
    spec forward = forward_spec(rms_tensor_dtype(args->x), rows, width);
    forward.eps = args->eps;
    forward.weight_offset = args->weight_offset;
    forward.dtypes[WEIGHT] = dtype_or(args->weight, RMS_DTYPE_NONE);
    if (args->y_dtype) forward.dtypes[Y] = args->y_dtype;

    spec backward = forward;
    if (rms_dtype_size(args->early_rounding) == 2) forward.early_rounding = args->early_rounding;
    if (args->residual) {
        forward.dtypes[RESIDUAL] = rms_tensor_dtype(args->residual);
        forward.dtypes[SUM] = args->sum_dtype ? args->sum_dtype : forward.dtypes[RESIDUAL];
        backward.dtypes[X] = forward.dtypes[SUM];
    }
    backward.dtypes[DY] = dtype_or(args->dy, forward.dtypes[Y]);
    backward.dtypes[Y] = RMS_DTYPE_NONE;
    backward.dtypes[DX] = backward.dtypes[X];
    if (args->weight) backward.dtypes[DWEIGHT] = has_f64(&backward) ? RMS_F64 : RMS_F32;
    g->forward = forward;
    g->backward = backward;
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

/* Those of the piece's inputs from `least` to `most` that the caller gave. */
static rms_status read_inputs(const given *g, const spec *piece, role least, role most,
                              arrays *inputs) {
    rms_status status = RMS_OK;
    for (role r = least; r <= most && !status; r++) {
        if (!g->tensors[r]) continue;
        status = allocate_array(piece, r, inputs);
        if (status) break;
        status = read_range(r == WEIGHT ? (origin){0} : g->from, g->tensors[r],
                            r == WEIGHT ? 0 : piece->first_row * piece->width, count_of(piece, r),
                            inputs->of[r]);
    }
    return status;
}

static rms_status compare_piece(const given *g, int64_t first_row, expectation of_backward[2]) {
    const spec forward = piece_of(g->forward, first_row);
    const spec backward = piece_of(g->backward, first_row);
    arrays inputs = {0};
    expectation of_forward[2] = {0};
    rms_status status = read_inputs(g, &forward, X, RESIDUAL, &inputs);
    if (!status) status = compare_call(g->c, &forward, &inputs, of_forward);
    free_expectation(&of_forward[0]);
    free_expectation(&of_forward[1]);
    if (!status) status = read_inputs(g, &backward, DY, DY, &inputs);
    if (!status) status = compare_call(g->c, &backward, &inputs, of_backward);
    free_arrays(&inputs);
    return status;
}

/* Writes one piece of backward's x or dy into `all`, as compare_piece had it. */
static rms_status fill_piece(const given *g, role r, int64_t first_row, rms_tensor *all) {
    spec piece = piece_of(r == X ? g->forward : g->backward, first_row);
    arrays inputs = {0}, outputs = {0};
    rms_status status = read_inputs(g, &piece, r, r == X ? RESIDUAL : DY, &inputs);
    if (r == DY) piece.dtypes[X] = piece.dtypes[WEIGHT] = RMS_DTYPE_NONE; /* not to be drawn */
    if (!status) status = draw_inputs(&piece, &inputs);
    if (!status && piece.dtypes[SUM])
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
static rms_status share(origin from, const rms_tensor *tensor, rms_device *device,
                        rms_tensor **shared) {
    rms_tensor *fetched = NULL;
    const rms_shape shape = rms_tensor_shape(tensor);
    rms_status status = from.reader ? fetch(from, tensor, 0, shape, &fetched) : RMS_OK;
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

/* All of backward's x or dy on a device. Release it in any event. */
static rms_status gather(const given *g, role r, rms_device *device, rms_tensor **all) {
    const rms_tensor *tensor = r == X && g->tensors[RESIDUAL] ? NULL : g->tensors[r];
    const rms_device *home = tensor ? rms_tensor_device(tensor) : NULL;
    if (home && (home == device || (is_host(home) && is_host(device))))
        return share(g->from, tensor, device, all);
    const spec *s = &g->backward;
    rms_status status =
        rms_tensor_empty(device, s->dtypes[r], rms_tensor_shape(g->tensors[X]), all);
    for (int64_t row = 0; row < row_count(s) && !status; row += rows_at_once(s))
        status = fill_piece(g, r, row, *all);
    return status;
}

static rms_status call_for_dweight(const given *g, rms_device *device, const rms_tensor *x,
                                   const rms_tensor *dy, arrays *values) {
    const spec *s = &g->backward;
    placement weight = {0}, dweight = {0};
    fault f = {0};
    rms_status status = place(device, s, WEIGHT, values->of[WEIGHT], &weight);
    if (!status) status = place(device, s, DWEIGHT, NULL, &dweight);
    rms_backward_args args = rms_backward_defaults(x, weight.tensor, dy, NULL, dweight.tensor);
    args.normalized_rank = g->normalized_rank;
    args.eps = s->eps;
    args.weight_offset = s->weight_offset;
    if (!status) status = rms_backward(&args);
    if (!status) status = rms_device_synchronize(device, NULL);
    if (!status) status = collect(&weight, NULL, &f);
    if (!status) status = collect(&dweight, values->of[DWEIGHT], &f);
    status = blame(device, s, status, &f);
    release_placement(&weight);
    release_placement(&dweight);
    return status;
}

static rms_status compare_dweight(const given *g, const expectation expected[2]) {
    arrays sides[2] = {0};
    rms_status status = RMS_OK;
    for (int side = 0; side < 2 && !status; side++) {
        rms_device *device = g->c->devices[side];
        rms_tensor *x = NULL, *dy = NULL;
        status = read_inputs(g, &g->backward, WEIGHT, WEIGHT, &sides[side]);
        if (!status) status = allocate_array(&g->backward, DWEIGHT, &sides[side]);
        if (!status) status = gather(g, X, device, &x);
        if (!status) status = gather(g, DY, device, &dy);
        if (!status) status = call_for_dweight(g, device, x, dy, &sides[side]);
        rms_tensor_release(x);
        rms_tensor_release(dy);
    }
    if (!status) compare_output(g->c, &g->backward, DWEIGHT, sides, expected);
    free_arrays(&sides[0]);
    free_arrays(&sides[1]);
    return status;
}

rms_status compare_given(comparison *c, const rms_check_args *args, origin from) {
    given g = {
        .c = c,
        .from = from,
        .tensors =
            {[X] = args->x, [WEIGHT] = args->weight, [RESIDUAL] = args->residual, [DY] = args->dy},
        .normalized_rank = args->normalized_rank};
    if (!g.normalized_rank)
        g.normalized_rank = args->weight ? rms_tensor_shape(args->weight).rank : 1;
    int64_t rows = 0, width = 1;
    rms_status status = measure(args, g.normalized_rank, &rows, &width);
    if (status) return status;
    make_specs(&g, args, rows, width);

    const int64_t step = rows_at_once(&g.forward);
    expectation expected[2] = {0};
    for (int64_t row = 0; row < rows && !status; row += step)
        status = compare_piece(&g, row, expected);
    if (!status && args->weight && rows > step) status = compare_dweight(&g, expected);
    free_expectation(&expected[0]);
    free_expectation(&expected[1]);
    c->report.cases = 2;
    return status;
}
