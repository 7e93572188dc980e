/* Two devices on the same inputs, against each other and against the reference. */
#include "internal.h"

typedef struct comparison {
    rms_device *const *devices;
    rms_device *reference;
    rms_check_report report;
    bool broke_promise;
} comparison;

static rms_check_output *output_of(comparison *c, role r) { return &c->report.outputs[r - Y]; }

static void locate_worst(rms_difference *d, const spec *s) {
    describe(s, d->worst_case);
    d->worst_width = s->width;
}

static void compare_sides(comparison *c, const spec *s, const arrays sides[2]) {
    for (role r = Y; r <= DWEIGHT; r++) {
        rms_difference *d = &output_of(c, r)->between;
        const rms_dtype dtype = s->dtypes[r];
        const int64_t unequal_before = d->unequal;
        bool holds_worst = false;
        for (int64_t i = 0, count = count_of(s, r); i < count; i++) {
            holds_worst |= add_to_difference(d, rms_load(sides[0].of[r], dtype, i),
                                             rms_load(sides[1].of[r], dtype, i), dtype, i);
        }
        if (holds_worst) locate_worst(d, s);
        c->broke_promise |= d->unequal > unequal_before && !has_f64(s);
    }
}

static rms_status compare_with_reference(comparison *c, const spec *s, const arrays *inputs,
                                         const arrays *outputs, int side) {
    const bool accurate = rms_device_get_info(c->devices[side])->promises & RMS_PROMISE_ACCURATE;
    expectation e = {0};
    const rms_status status = expect(c->reference, s, inputs, outputs, accurate, &e);
    for (role r = Y; r <= DWEIGHT && !status; r++) {
        rms_check_output *output = output_of(c, r);
        rms_difference *d = &output->from_reference[side];
        const rms_dtype dtype = s->dtypes[r];
        bool holds_worst = false;
        for (int64_t i = 0, count = count_of(s, r); i < count; i++) {
            const double actual = rms_load(outputs->of[r], dtype, i);
            holds_worst |= add_to_difference(d, actual, e.exact[r][i], dtype, i);
            output->out_of_bounds[side] += !within_bounds(&e, r, dtype, i, actual);
        }
        if (holds_worst) locate_worst(d, s);
    }
    free_expectation(&e);
    return status;
}

static rms_status run_side(rms_device *device, const spec *s, const arrays *inputs,
                           arrays *outputs) {
    fault f = {0};
    rms_status status = run_trial(device, s, inputs, outputs, &f);
    if (!status && f.kind) status = rms_set_error(RMS_ERROR_DEVICE, "%s", f.detail);
    if (!status) return RMS_OK;
    char text[RMS_CASE_TEXT];
    describe(s, text);
    return rms_set_error(status, "%s, in %s: %s", rms_device_name(device), text, rms_last_error());
}

/* Forward's stored sum replaces x in `inputs`, since that is what backward takes. */
static rms_status compare_call(comparison *c, const spec *s, arrays *inputs) {
    arrays sides[2] = {0};
    rms_status status = draw_inputs(s, inputs);
    for (int side = 0; side < 2 && !status; side++)
        status = run_side(c->devices[side], s, inputs, &sides[side]);
    for (int side = 0; side < 2 && !status; side++)
        status = compare_with_reference(c, s, inputs, &sides[side], side);
    if (!status) {
        compare_sides(c, s, sides);
        c->report.cases++;
    }
    if (!status && s->dtypes[SUM]) {
        rms_free(inputs->of[X]);
        inputs->of[X] = sides[0].of[SUM];
        sides[0].of[SUM] = NULL;
    }
    free_arrays(&sides[0]);
    free_arrays(&sides[1]);
    return status;
}

static rms_status compare_built_in_case(comparison *c, spec s) {
    arrays inputs = {0};
    s.seed = (uint32_t)s.width;
    s.typical = true;
    const rms_status status = compare_call(c, &s, &inputs);
    free_arrays(&inputs);
    if (status != RMS_ERROR_UNSUPPORTED) return status;
    c->report.unsupported++;
    return RMS_OK;
}

/* Shapes and options that models use, and one ragged width. */
static rms_status compare_built_in(comparison *c, spec (*make)(rms_dtype, int64_t, int64_t),
                                   rms_dtype dtype) {
    spec gemma = make(dtype, 4, 2304), llama = make(dtype, 32, 576);
    gemma.weight_offset = 1;
    llama.eps = 1e-5;
    if (llama.dtypes[Y] && rms_dtype_size(dtype) == 2) llama.early_rounding = dtype;
    const spec specs[] = {
        make(dtype, 1, 4096),
        make(dtype, 320, 256),
        make(dtype, 9, 1031),
        without_affine(make(dtype, 64, 128)),
        with_residual(make(dtype, 8, 2048)),
        gemma,
        llama,
    };
    rms_status status = RMS_OK;
    for (int i = 0; i < LENGTH(specs) && !status; i++) status = compare_built_in_case(c, specs[i]);
    return status;
}

static rms_status compare_all_built_in(comparison *c, rms_dtype only) {
    static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_F64};
    rms_status status = RMS_OK;
    for (int i = 0; i < LENGTH(dtypes) && !status; i++) {
        if (only ? dtypes[i] != only : dtypes[i] == RMS_F64) continue;
        status = compare_built_in(c, forward_spec, dtypes[i]);
        if (!status) status = compare_built_in(c, backward_spec, dtypes[i]);
    }
    if (status || c->report.cases > 0) return status;
    return rms_set_error(RMS_ERROR_UNSUPPORTED, "%s and %s can run no built-in case in common",
                         rms_device_name(c->devices[0]), rms_device_name(c->devices[1]));
}

static rms_status check_like_x(const rms_tensor *tensor, role r, rms_shape x) {
    if (!tensor || same_shape(rms_tensor_shape(tensor), x)) return RMS_OK;
    return rms_set_error(RMS_ERROR_ARGUMENT, "%s has shape %s, but x has %s", role_names[r],
                         rms_shape_format(rms_tensor_shape(tensor)).text, rms_shape_format(x).text);
}

/* The devices see only rows by width, so shapes are checked here. */
static rms_status measure(const rms_check_args *args, int64_t *rows, int64_t *width) {
    const rms_shape x = rms_tensor_shape(args->x);
    const rms_shape weight = args->weight ? rms_tensor_shape(args->weight) : RMS_SHAPE(0);
    const int32_t rank = args->normalized_rank ? args->normalized_rank : weight.rank;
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

static rms_status compare_tensors(comparison *c, const rms_check_args *args) {
    int64_t rows = 0, width = 0;
    rms_status status = measure(args, &rows, &width);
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

    const rms_tensor *tensors[] = {
        [X] = args->x, [WEIGHT] = args->weight, [RESIDUAL] = args->residual, [DY] = args->dy};
    arrays inputs = {0};
    for (role r = X; r <= DY && !status; r++) {
        if (tensors[r]) status = read_tensor(tensors[r], &inputs.of[r]);
    }
    if (!status) status = compare_call(c, &forward, &inputs);
    if (!status) status = compare_call(c, &backward, &inputs);
    free_arrays(&inputs);
    return status;
}

static void conclude(comparison *c) {
    c->report.same_bits_promised = rms_device_get_info(c->devices[0])->promises &
                                   rms_device_get_info(c->devices[1])->promises &
                                   RMS_PROMISE_SAME_BITS;
    c->report.passed = !(c->report.same_bits_promised && c->broke_promise);
    for (role r = Y; r <= DWEIGHT; r++) {
        rms_check_output *output = output_of(c, r);
        output->name = role_names[r];
        finish_difference(&output->between);
        for (int side = 0; side < 2; side++) {
            finish_difference(&output->from_reference[side]);
            if (output->out_of_bounds[side] > 0) c->report.passed = false;
        }
    }
}

static rms_status check_args(const rms_check_args *args, const rms_check_report *report) {
    if (!args || !report)
        return rms_set_error(RMS_ERROR_ARGUMENT, "rms_check needs arguments and a report");
    if (args->size != sizeof *args) {
        return rms_set_error(RMS_ERROR_ARGUMENT,
                             "rms_check_args has size %u, not %zu: start from rms_check_defaults",
                             args->size, sizeof *args);
    }
    if (!args->devices[0] || !args->devices[1])
        return rms_set_error(RMS_ERROR_ARGUMENT, "rms_check needs two devices");
    const rms_dtype dtypes[] = {args->y_dtype, args->sum_dtype, args->early_rounding};
    for (int i = 0; i < LENGTH(dtypes); i++) {
        const rms_dtype dtype = dtypes[i];
        if (dtype && dtype != RMS_F16 && dtype != RMS_BF16 && dtype != RMS_F32 && dtype != RMS_F64)
            return rms_set_error(RMS_ERROR_ARGUMENT, "%#x is not a dtype", (unsigned)dtype);
    }
    return RMS_OK;
}

rms_status rms_check(const rms_check_args *args, rms_check_report *report) {
    rms_status status = check_args(args, report);
    if (status) return status;
    comparison c = {.devices = args->devices};
    status = rms_device_open("reference", &c.reference);
    if (!status)
        status = args->x ? compare_tensors(&c, args) : compare_all_built_in(&c, args->y_dtype);
    if (!status) {
        conclude(&c);
        *report = c.report;
    }
    rms_device_release(c.reference);
    return status;
}
