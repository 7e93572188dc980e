/* Bad input to forward and backward: a message with the cause and the values, the outputs
 * untouched, and nothing handed to the backend. */
#include "fixtures.h"

static rms_device *device;
static rms_tensor *x, *weight, *other, *out, *dweight;

static void begin(void) {
    device = device_named("mock");
    x = randn(device, RMS_F32, RMS_SHAPE(2, 3, 4), 1);
    other = randn(device, RMS_F32, RMS_SHAPE(2, 3, 4), 2);
    weight = randn(device, RMS_F32, RMS_SHAPE(4), 3);
    OK(rms_tensor_ones(device, RMS_F32, RMS_SHAPE(2, 3, 4), &out));
    OK(rms_tensor_ones(device, RMS_F32, RMS_SHAPE(4), &dweight));
    keep(out);
    keep(dweight);
}

static void end(void) {
    CHECK(mock.launches == 0 && filled_with(out, 1) && filled_with(dweight, 1));
}

static rms_tensor *shaped(rms_shape shape) { return empty(device, RMS_F32, shape); }

TEST(shapes) {
    begin();
    REFUSED(forward(shaped(RMS_SHAPE(6, 4)), weight, out),
            "y has shape [2, 3, 4], but x has [6, 4]");
    REFUSED(forward(x, shaped(RMS_SHAPE(5)), out),
            "weight has shape [5], but the rows of x [2, 3, 4] have [4]");
    REFUSED(forward(x, shaped(RMS_SHAPE(4, 3)), out), "weight has shape [4, 3]");
    REFUSED(forward(x, shaped(RMS_SHAPE(1, 2, 3, 4)), out), "more dimensions than x [2, 3, 4]");
    REFUSED(forward(x, shaped((rms_shape){0}), out), "weight has shape []");
    REFUSED(forward(shaped((rms_shape){0}), weight, out), "x of shape []");
    REFUSED(forward(shaped(RMS_SHAPE(3, 0)), NULL, shaped(RMS_SHAPE(3, 0))),
            "[3, 0] has rows of zero width");
    REFUSED(backward(x, weight, shaped(RMS_SHAPE(2, 4, 3)), out, dweight),
            "dy has shape [2, 4, 3]");
    REFUSED(backward(x, weight, other, out, shaped(RMS_SHAPE(3, 4))),
            "dweight has shape [3, 4], but weight has [4]");
    rms_forward_args args = rms_forward_defaults(x, NULL, out);
    args.normalized_rank = 4;
    REFUSED(rms_forward(&args), "x of shape [2, 3, 4] has no axis -4");
    args.normalized_rank = -1;
    REFUSED(rms_forward(&args), "normalized_rank is -1");
    end();
}

TEST(shapes_of_a_weight_and_a_bias) {
    begin();
    REFUSED(forward(x, shaped(RMS_SHAPE(2, 1, 4)), out),
            "have [2, 3, 4]; to normalize the last dimension alone, give an axis of -1");
    const char *const channels = "to normalize over dimension 1, give a channel axis of 1";
    REFUSED(forward(x, shaped(RMS_SHAPE(3, 1)), out), channels);
    REFUSED(forward(x, shaped(RMS_SHAPE(3)), out), channels);

    rms_forward_args ahead = rms_forward_defaults(x, NULL, out);
    ahead.bias = shaped(RMS_SHAPE(1, 2, 3, 4));
    REFUSED(rms_forward(&ahead), "bias has shape [1, 2, 3, 4], with more dimensions than x");
    ahead.normalized_rank = 1;
    REFUSED(rms_forward(&ahead), "bias has shape [1, 2, 3, 4], but the rows");
    ahead.bias = shaped(RMS_SHAPE(2, 4));
    REFUSED(rms_forward(&ahead), "so a row for each sample has the shape [2, 1, 4]");
    ahead.bias = shaped(RMS_SHAPE(1));
    REFUSED(rms_forward(&ahead), "bias has shape [1], but the rows of x [2, 3, 4] have [4]");

    rms_backward_args back = rms_backward_defaults(x, weight, other, out, dweight);
    back.dbias = shaped(RMS_SHAPE(4));
    REFUSED(rms_backward(&back), "dbias is given, but bias is NULL");
    back.bias = shaped(RMS_SHAPE(2, 1, 4));
    REFUSED(rms_backward(&back), "dbias has shape [4], but bias has [2, 1, 4]");
    back.bias = weight;
    back.dbias = dweight;
    REFUSED(rms_backward(&back), "dbias overlaps dweight");
    back.bias = other;
    back.dbias = view_of(shaped(RMS_SHAPE(12)), RMS_SHAPE(2, 3, 4), STRIDES(0, 4, 1), 0);
    REFUSED(rms_backward(&back), "dbias overlaps itself");
    ahead.bias = out;
    REFUSED(rms_forward(&ahead), "y overlaps bias");
    end();
}

TEST(channel_axes) {
    begin();
    rms_forward_args args = rms_forward_defaults(x, weight, out);
    args.channel_axis = 1;
    REFUSED(rms_forward(&args), "x [2, 3, 4] has 3 channels: give [3], or a shape that broadcasts "
                                "to x's, such as [3, 1] or [2, 3, 1]");
    args.weight = shaped(RMS_SHAPE(3, 2));
    REFUSED(rms_forward(&args), "weight has shape [3, 2]");
    args.weight = NULL;
    args.groups = 2;
    REFUSED(rms_forward(&args), "a width of 3 cannot be cut into 2");
    args.channel_axis = 3;
    REFUSED(rms_forward(&args), "channel_axis is 3, but x of shape [2, 3, 4] has no such axis");
    args.channel_axis = -4;
    REFUSED(rms_forward(&args), "channel_axis is -4");
    args.channel_axis = args.normalized_rank = 1;
    REFUSED(rms_forward(&args), "channel_axis and axis are both given");
    end();
}

TEST(statistic_factor_and_activation) {
    begin();
    const rms_forward_args usual = rms_forward_defaults(x, weight, out);
    rms_forward_args args = usual;
    for (int i = 0; i < 4; i++) {
        args.factor = VALUES(NAN, -INFINITY, 1e39, 1e-39)[i];
        REFUSED(rms_forward(&args), "but must be within f32's normal range");
    }
    args = usual;
    args.statistic = (rms_statistic)3;
    REFUSED(rms_forward(&args), "statistic 3 is unknown: it must be 0 (rms) or 1 (l2) or 2");
    args.statistic = RMS_STATISTIC_L2_CLAMPED;
    for (int i = 0; i < 2; i++) {
        args.eps = VALUES(1e-151, 1e151)[i];
        REFUSED(rms_forward(&args), "for l2-clamped it must be 0, or between 1e-150 and 1e150");
    }
    args = usual;
    args.activation = (rms_output_activation)2;
    REFUSED(rms_forward(&args), "activation 2 is unknown");
    end();
}

TEST(a_gate_with_an_epilogue_or_an_exact_sum) {
    mock.features = UINT32_MAX;
    begin();
    rms_forward_args gated = rms_forward_defaults(x, weight, out);
    gated.gate = gated.residual = other;
    gated.sum = empty_like(x);
    rms_forward_args calls[] = {gated, gated, gated, gated};
    calls[0].bias = weight;
    calls[1].factor = 2;
    calls[2].activation = RMS_ACTIVATION_SILU;
    calls[3].exact_sum = true;
    const char *const words[] = {"a gate and bias", "a gate and factor", "a gate and activation",
                                 "a gate and exact_sum"};
    for (int i = 0; i < LENGTH(calls); i++)
        FAILS(rms_forward(&calls[i]), RMS_ERROR_UNSUPPORTED, words[i]);
    end();
    gated.factor = 1;
    gated.statistic = RMS_STATISTIC_L2;
    OK(rms_forward(&gated));
}

TEST(devices) {
    begin();
    REFUSED(forward(x, empty(device_named("cpu"), RMS_F32, RMS_SHAPE(4)), out),
            "weight is on cpu, but x is on mock:0: move one with rms_tensor_to");
    REFUSED(backward(x, weight, empty(device_named("mock:1"), RMS_F32, RMS_SHAPE(2, 3, 4)), out,
                     dweight),
            "dy is on mock:1");
    end();
}

TEST(eps_and_offset) {
    static const struct {
        double value;
        const char *words;
    } bad[] = {{-1e-6, "eps is -1e-06"}, {NAN, "eps is nan"}, {INFINITY, "eps is inf"}};
    begin();
    rms_forward_args ahead = rms_forward_defaults(x, weight, out);
    rms_backward_args back = rms_backward_defaults(x, weight, other, out, dweight);
    for (int i = 0; i < LENGTH(bad); i++) {
        ahead.eps = back.eps = bad[i].value;
        REFUSED(rms_forward(&ahead), bad[i].words);
        REFUSED(rms_backward(&back), bad[i].words);
    }
    ahead.eps = back.eps = 0;
    ahead.weight_offset = 1e39;
    REFUSED(rms_forward(&ahead), "offset is 1e+39");
    back.weight_offset = NAN;
    REFUSED(rms_backward(&back), "offset is nan");
    ahead.weight_offset = 1;
    ahead.weight = NULL;
    REFUSED(rms_forward(&ahead), "offset is set, but there is no weight");
    ahead.weight_offset = 0;
    ahead.early_rounding = (rms_dtype)16;
    REFUSED(rms_forward(&ahead), "dtype 0x10");
    end();
}

TEST(missing_operands) {
    begin();
    REFUSED(rms_forward(NULL), "args is NULL");
    REFUSED(rms_backward(NULL), "args is NULL");
    REFUSED(forward(NULL, weight, out), "x is NULL");
    REFUSED(forward(x, weight, NULL), "y is NULL");
    REFUSED(backward(NULL, weight, other, out, dweight), "x is NULL");
    REFUSED(backward(x, weight, NULL, out, dweight), "dy is NULL");
    REFUSED(backward(x, weight, other, NULL, NULL), "no output");
    REFUSED(backward(x, NULL, other, out, dweight), "weight is NULL");
    rms_forward_args ahead = rms_forward_defaults(x, weight, out);
    REFUSED(rms_forward_scratch_size(&ahead, NULL), "bytes is NULL");
    ahead.residual = other;
    REFUSED(rms_forward(&ahead), "sum is NULL");
    ahead.residual = NULL;
    ahead.sum = other;
    REFUSED(rms_forward(&ahead), "residual is NULL");
    rms_backward_args back = rms_backward_defaults(x, weight, other, NULL, dweight);
    REFUSED(rms_backward_scratch_size(&back, NULL), "bytes is NULL");
    back.dsum = other;
    int64_t bytes = -1;
    REFUSED(rms_backward_scratch_size(&back, &bytes), "dx is NULL");
    CHECK(bytes == -1);
    end();
}

TEST(overlap) {
    begin();
    const rms_shape shape = rms_tensor_shape(x);
    rms_tensor *mirrored = view_of(out, shape, STRIDES(-12, 4, 1), 12);
    REFUSED(forward(mirrored, weight, out), "y overlaps x without being exactly the same elements");
    REFUSED(forward(x, weight, view_of(out, shape, STRIDES(8, 4, 1), 0)), "y overlaps itself");
    REFUSED(forward(x, view_of(out, RMS_SHAPE(4), NULL, 20), out), "y overlaps weight");
    REFUSED(forward(other, NULL, view_of(other, shape, STRIDES(0, 0, 0), 0)), "y overlaps itself");
    REFUSED(forward(view_of(weight, RMS_SHAPE(4), NULL, 0), dweight, dweight), "y overlaps weight");
    REFUSED(backward(x, dweight, other, out, dweight), "dweight overlaps weight");
    REFUSED(backward(x, weight, other, out, view_of(out, RMS_SHAPE(4), NULL, 0)),
            "dweight overlaps dx");
    rms_forward_args args = rms_forward_defaults(x, weight, out);
    args.residual = other;
    args.sum = out;
    REFUSED(rms_forward(&args), "sum overlaps y");
    end();
}

TEST(options_that_the_device_does_not_declare) {
    mock.features = RMS_FEATURE_F32 | RMS_FEATURE_F16;
    begin();
    rms_forward_args ahead = rms_forward_defaults(x, empty(device, RMS_F16, RMS_SHAPE(4)), out);
    ahead.early_rounding = RMS_BF16;
    ahead.weight_offset = 1;
    ahead.residual = ahead.sum = other;
    FAILS(rms_forward(&ahead), RMS_ERROR_UNSUPPORTED,
          "mock:0 does not support mixed-dtypes, early-rounding, weight-offset, residual");
    rms_backward_args back = rms_backward_defaults(x, weight, other, out, dweight);
    back.dsum = other;
    FAILS(rms_backward(&back), RMS_ERROR_UNSUPPORTED, "does not support residual");
    back.dsum = NULL;
    back.bias = weight;
    back.statistic = RMS_STATISTIC_L2_CLAMPED;
    back.factor = 2;
    back.activation = RMS_ACTIVATION_SILU;
    FAILS(rms_backward(&back), RMS_ERROR_UNSUPPORTED,
          "does not support bias, l2, factor, activation");
    end();

    /* None of these asks anything more of it. */
    ahead = rms_forward_defaults(x, weight, out);
    ahead.early_rounding = RMS_F32;
    ahead.factor = 1;
    OK(rms_forward(&ahead));
    OK(backward(x, weight, other, NULL, empty(device, RMS_F16, RMS_SHAPE(4))));
}

static rms_status call_forward(const void *args) { return rms_forward(args); }
static rms_status call_backward(const void *args) { return rms_backward(args); }

static rms_status call_wrap(const void *external) {
    rms_tensor *tensor = NULL;
    const rms_status status = rms_tensor_wrap(device_named("cpu"), external, &tensor);
    rms_tensor_release(tensor);
    return status;
}

static rms_status call_module_new(const void *module_class) {
    rms_module *module = NULL;
    const rms_status status = rms_module_new(module_class, device, NULL, &module);
    rms_module_release(module);
    return status;
}

/* A struct from a later version is fine until it uses a field that this one lacks. */
static void try_sizes(rms_status (*call)(const void *), const void *known, uint32_t size) {
    uint32_t *copy = memcpy(new_memory(size + 8), known, size);
    const uint32_t wrong[] = {0, 24, UINT32_MAX};
    for (int i = 0; i < LENGTH(wrong); i++) {
        *copy = wrong[i];
        REFUSED(call(copy), ".size is ");
    }
    *copy = size + 8;
    OK(call(copy));
    ((char *)copy)[size + 7] = 1;
    FAILS(call(copy), RMS_ERROR_UNSUPPORTED, "uses an option that rmsnorm");
}

TEST(structs_shorter_and_longer) {
    begin();
    const rms_forward_args ahead = rms_forward_defaults(x, weight, out);
    const rms_backward_args back = rms_backward_defaults(x, weight, other, out, dweight);
    const rms_external external = host_memory(&(float){0}, RMS_F32, RMS_SHAPE(1));
    const rms_module_class module_class = {.name = "Any", .forward = rms_module_forward};
    try_sizes(call_forward, &ahead, sizeof ahead);
    try_sizes(call_backward, &back, sizeof back);
    try_sizes(call_wrap, &external, sizeof external);
    try_sizes(call_module_new, &module_class, sizeof module_class);
}
