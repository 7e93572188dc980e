/* The shapes in which rms_visit_cases offers images and modulated cases. */
#include <rmsnorm/explain.h>

#include "tests/check/fixtures.h"

typedef struct visits {
    int all, images, modulated;
} visits;

static rms_status count_visit(void *user, const char *text, const rms_args *call) {
    visits *counts = user;
    rms_args resolved = *call;
    CHECK_THAT(rms_resolve(&resolved) == RMS_OK, "%s: %s", text, rms_last_error());
    const rms_tensor *x = call->tensors[RMS_X], *weight = call->tensors[RMS_WEIGHT];
    const bool is_image = call->options[RMS_CHANNEL_AXIS] != 0;
    CHECK_THAT(is_image == (strstr(text, "channels first") != NULL), "%s", text);
    CHECK(rms_tensor_strides(x)[rms_tensor_shape(x).rank - 1] == 1);
    counts->all++;
    if (is_image) counts->images++;
    if (weight && rms_tensor_shape(weight).rank > 1) counts->modulated++;
    return RMS_OK;
}

static visits visits_with(uint64_t features) {
    visits counts = {0};
    OK(rms_visit_cases(RMS_FEATURE_F32 | features, 0, count_visit, &counts));
    return counts;
}

TEST(only_an_engine_that_asks_for_them_gets_images_and_modulation) {
    const visits plain = visits_with(0);
    CHECK(plain.all > 0 && plain.images == 0 && plain.modulated == 0);
    const visits more = visits_with(RMS_FEATURE_CHANNELS_FIRST | RMS_FEATURE_MODULATION);
    CHECK(more.images > 0 && more.modulated > 0);
}
