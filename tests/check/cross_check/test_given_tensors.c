/* Tensors of any shape give the report of one call, even if they take several pieces, and need only
 * a bounded amount of memory. */
#include <math.h>

#include "check/cases/role_tensors.h"
#include "check/length.h"
#include "tests/check/fixtures.h"

/* Computes forward and backward on packed copies of the inputs. */
static role_tensors compute_in_one_call(const char *backend, rms_args call) {
    SCOPED(rms_device) *device = open_device(backend);
    role_tensors tensors = {0};
    EACH_ROLE (role) {
        const rms_tensor *like =
            call.tensors[rms_roles[role].is_output ? rms_roles[role].like : role];
        if (like) OK(rms_tensor_to(like, device, RMS_F32, &tensors.of[role]));
    }
    EACH_ROLE (role) call.tensors[role] = tensors.of[role];
    OK(rms_run(&call));
    if (tensors.of[RMS_SUM]) call.tensors[RMS_X] = tensors.of[RMS_SUM];
    call.direction = RMS_BACKWARD;
    OK(rms_run(&call));
    return tensors;
}

static double element_of(const rms_tensor *tensor, int64_t index) {
    SCOPED(rms_tensor) *element = NULL;
    OK(rms_tensor_view(tensor, RMS_SHAPE(1), NULL, index, &element));
    double value = NAN;
    OK(rms_tensor_read(element, &value, RMS_F64, 1, NULL));
    return value;
}

/* Checks cpu against `other`, and holds the report to a comparison of two whole calls. */
static rms_check_report check_like_one_call(const char *other, const rms_args *call,
                                            rms_reader reader) {
    rms_check_args args = args_with_x(NULL);
    args.call = call;
    args.reader = reader;
    rms_check_report report;
    OK(check_on("cpu", other, args, &report));
    CHECK(report.passed && report.cases == 2);
    CHECK(report.outputs[RMS_CHECK_DX].between.unequal > 0);

    SCOPED(role_tensors) first = compute_in_one_call("cpu", *call);
    SCOPED(role_tensors) second = compute_in_one_call(other, *call);
    const rms_check_output *output = report.outputs;
    EACH_OUTPUT (role) {
        const rms_difference *found = &output++->between;
        rms_difference expected = {0};
        int64_t beyond;
        if (first.of[role])
            OK(rms_compare(first.of[role], second.of[role], (rms_tolerance){0}, &expected,
                           &beyond));
        CHECK_THAT(found->count == expected.count && found->unequal == expected.unequal &&
                       found->max_ulp == expected.max_ulp && found->bias_ulp == expected.bias_ulp,
                   "%s", role_name(role));
        if (!first.of[role]) continue;
        CHECK(element_of(first.of[role], found->worst_index) == found->worst_values[0]);
        CHECK(element_of(second.of[role], found->worst_index) == found->worst_values[1]);
    }
    return report;
}

TEST(pieces_of_a_strided_x_give_the_report_of_one_call) {
    const rms_shape shape = RMS_SHAPE(3, 400, 300);
    SCOPED(rms_tensor) *memory = random_tensor("cpu", RMS_F32, shape, 1);
    SCOPED(rms_tensor) *x = NULL;
    OK(rms_tensor_view(memory, shape, (const int64_t[]){1, 3, 1200}, 0, &x));
    SCOPED(rms_tensor) *weight = random_tensor("cpu", RMS_F32, RMS_SHAPE(300), 2);
    SCOPED(rms_tensor) *dy = random_tensor("mock", RMS_F32, shape, 3);
    rms_args call = rms_args_defaults();
    call.tensors[RMS_X] = x;
    call.tensors[RMS_WEIGHT] = weight;
    call.tensors[RMS_DY] = dy;
    const rms_check_report report = check_like_one_call("mock", &call, NULL);
    const rms_difference *dweight = &report.outputs[RMS_CHECK_DWEIGHT].between;
    CHECK(dweight->unequal > 0 && strstr(dweight->worst_case, "rows 1200,"));
}

/* A rank of 0 leaves the operand out. */
typedef struct call_shapes {
    rms_shape x, weight, bias;
    int32_t channel_axis, axis;
    bool has_residual;
} call_shapes;

static rms_status read_view(void *user, const rms_tensor *outline, int64_t first, rms_shape shape,
                            rms_tensor **piece) {
    (void)user;
    return rms_tensor_view(outline, shape, NULL, first, piece);
}

/* The activation makes every gradient depend on both the weight and the bias. */
static rms_check_report check_shapes(call_shapes shapes, rms_reader reader) {
    const rms_shape by_role[RMS_ROLES] = {[RMS_X] = shapes.x,
                                          [RMS_DY] = shapes.x,
                                          [RMS_RESIDUAL] =
                                              shapes.has_residual ? shapes.x : (rms_shape){0},
                                          [RMS_WEIGHT] = shapes.weight,
                                          [RMS_BIAS] = shapes.bias};
    SCOPED(role_tensors) inputs = {0};
    rms_args call = rms_args_defaults();
    EACH_ROLE (role) {
        if (by_role[role].rank > 0)
            inputs.of[role] = random_tensor("cpu", RMS_F32, by_role[role], role);
        call.tensors[role] = inputs.of[role];
    }
    call.options[RMS_ACTIVATION] = RMS_ACTIVATION_SILU;
    call.options[RMS_CHANNEL_AXIS] = shapes.channel_axis;
    if (shapes.axis) call.options[RMS_AXIS] = shapes.axis;
    return check_like_one_call("reference", &call, reader);
}

TEST(a_channel_axis_and_any_modulation_give_the_report_of_one_call) {
    const rms_shape image = RMS_SHAPE(2, 12, 3, 5), tokens = RMS_SHAPE(2, 3, 4, 5, 8);
    const call_shapes all_shapes[] = {
        {image, RMS_SHAPE(12), RMS_SHAPE(12, 1, 1), .channel_axis = 1},
        {image, RMS_SHAPE(2, 12, 1, 1), RMS_SHAPE(12), .channel_axis = 1, .has_residual = true},
        {image, RMS_SHAPE(12, 1, 5), image, .channel_axis = -3},
        {RMS_SHAPE(12, 7), .bias = RMS_SHAPE(12, 7), .channel_axis = -2},
        {tokens, RMS_SHAPE(2, 1, 1, 1, 8), RMS_SHAPE(2, 1, 1, 1, 8), .axis = -1},
        {tokens, tokens, RMS_SHAPE(8), .axis = -1},
        {tokens, RMS_SHAPE(3, 1, 5, 8), RMS_SHAPE(2, 1, 4, 1, 8), .axis = -1},
        {tokens, RMS_SHAPE(40), RMS_SHAPE(3, 1, 5, 8), .axis = -2},
    };
    for (int i = 0; i < LENGTH(all_shapes); i++)
        check_shapes(all_shapes[i], i % 2 ? read_view : NULL);
}

/* Each image is a little more than a piece, and dbias sums both. */
TEST(modulated_images_are_read_in_pieces) {
    const call_shapes shapes = {RMS_SHAPE(2, 96, 53, 52), RMS_SHAPE(2, 96, 1, 1), RMS_SHAPE(96),
                                .channel_axis = 1, .has_residual = true};
    const rms_check_report report = check_shapes(shapes, read_view);
    const char *text = report.outputs[RMS_CHECK_DX].between.worst_case;
    CHECK_THAT(strstr(text, "rows 2x1x2756, width 96, weight rows 2x1x1,") &&
                   strstr(text, "channels first"),
               "%s", text);
}

static size_t bytes_beyond_the_inputs(int64_t rows) {
    watch_allocations();
    SCOPED(rms_tensor) *x = random_tensor("cpu", RMS_F32, RMS_SHAPE(rows, 1024), 1);
    SCOPED(rms_tensor) *weight = random_tensor("cpu", RMS_F32, RMS_SHAPE(1024), 2);
    rms_check_args args = args_with_x(x);
    args.dy = x;
    args.weight = weight;
    const size_t before = allocations.live_bytes;
    allocations.peak_bytes = before;
    rms_check_report report;
    OK(check_on("cpu", "cpu", args, &report));
    CHECK(report.passed);
    return allocations.peak_bytes - before;
}

TEST(more_rows_take_no_more_memory) {
    const size_t for_few = bytes_beyond_the_inputs(512), for_many = bytes_beyond_the_inputs(1024);
    CHECK_THAT(for_few > 0 && for_many < for_few + (1 << 18), "%zu bytes, then %zu", for_few,
               for_many);
}
