/* With a channel axis or modulation, explain must find each row of each operand, and must name a
 * wrong place in the caller's own axes. */
#include <math.h>
#include <rmsnorm/explain.h>

#include "check/length.h"
#include "common/call.h"
#include "suite.h"

typedef struct layout_example {
    rms_shape x, weight, bias;
    int32_t channel_axis;
    rms_role spoiled;
    /* The elements that are set to NaN: the first one's row-major index, and the step to the next.
     */
    int64_t first, step, count;
    const char *words;
} layout_example;

#define SHAPE(...)                                                                                 \
    {                                                                                              \
        LENGTH(((int64_t[]){__VA_ARGS__})), { __VA_ARGS__ }                                        \
    }

static const layout_example examples[] = {
    {SHAPE(2, 9, 3, 4), SHAPE(9, 1, 1), SHAPE(9), 1, RMS_Y, 108 + 5 * 12 + 7, 1, 1,
     "element [1, 5, 1, 3] is"},
    {SHAPE(2, 9, 3, 4), SHAPE(2, 9, 1, 1), SHAPE(9, 1, 4), 1, RMS_Y, 108 + 7, 12, 9,
     "pixel [1, :, 1, 3] is"},
    {SHAPE(9, 3, 4), SHAPE(9), SHAPE(9), -3, RMS_Y, 24, 1, 12, "channel 2 is"},
    {SHAPE(2, 9, 3, 4), SHAPE(9, 3, 1), SHAPE(9, 1, 4), 1, RMS_DBIAS, 2, 4, 9, "row [:, 0, 2] is"},
    {SHAPE(3, 4, 16), SHAPE(3, 1, 16), SHAPE(3, 4, 16), 0, RMS_DWEIGHT, 16, 1, 16,
     "row [1, 0, :] is"},
    {SHAPE(3, 4, 16), SHAPE(16), SHAPE(3, 4, 16), 0, RMS_DBIAS, 100, 1, 1, "element [1, 2, 4] is"},
    /* An image that takes several pieces to read, and a dweight that takes several to sum. */
    {SHAPE(1, 1024, 275), SHAPE(1024, 1), SHAPE(1024), 1, RMS_DWEIGHT, 1000, 1, 1,
     "element [1000, 0] is"},
    {SHAPE(2, 70, 1024), SHAPE(70, 1024), SHAPE(1024), 0, RMS_DWEIGHT, 69 * 1024L, 1, 1024,
     "row 69 is"},
};

static rms_explanation explain(const rms_args *call) {
    rms_explanation found;
    OK(rms_explain(&(rms_explain_args){.size = sizeof(rms_explain_args), .call = call}, &found));
    return found;
}

static void check_example(rms_device *device, const layout_example *example) {
    const rms_role result = example->spoiled;
    rms_args call = rms_args_defaults();
    call.direction = result == RMS_Y ? RMS_FORWARD : RMS_BACKWARD;
    call.options[RMS_CHANNEL_AXIS] = example->channel_axis;
    if (!example->channel_axis) call.options[RMS_AXIS] = -1;

    rms_tensor *tensors[RMS_ROLES] = {0};
    const rms_role roles[] = {RMS_X, RMS_WEIGHT, RMS_BIAS, result, RMS_DY};
    for (int i = 0; i < LENGTH(roles) - (result == RMS_Y); i++) {
        const rms_role role = roles[i], like = role == result ? rms_roles[role].like : role;
        rms_shape shape = like == RMS_WEIGHT ? example->weight : example->x;
        if (like == RMS_BIAS) shape = example->bias;
        OK(rms_tensor_randn(device, RMS_F32, shape, role, &tensors[role]));
        call.tensors[role] = tensors[role];
    }
    OK(rms_run(&call));
    rms_explanation found = explain(&call);
    CHECK_THAT(found.passed, "%s: %s", example->words, found.cause);

    float *values = rms_tensor_data(tensors[result]);
    for (int64_t i = 0; i < example->count; i++) values[example->first + i * example->step] = NAN;
    found = explain(&call);
    CHECK_THAT(found.wrong[result] == example->count && strstr(found.cause, example->words),
               "%s: %s", example->words, found.cause);
    EACH_ROLE (role) rms_tensor_release(tensors[role]);
}

TEST(right_results_pass_in_any_layout_and_wrong_places_are_in_its_axes) {
    rms_device *device;
    OK(rms_device_open("reference", &device));
    for (int i = 0; i < LENGTH(examples); i++) check_example(device, &examples[i]);
    rms_device_release(device);
}
