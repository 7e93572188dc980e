/* Error messages, and the names that they use. */
#include "fixtures.h"

TEST(versions_statuses_dtypes_and_shapes_have_names) {
    CHECK(same_text(rms_version(), VERSION));
    for (int a = RMS_OK; a <= RMS_ERROR_FORMAT + 1; a++) {
        for (int b = RMS_OK; b < a; b++) CHECK(!same_text(rms_status_name(a), rms_status_name(b)));
    }
    CHECK(same_text(rms_status_name(RMS_ERROR_MEMORY), "out of memory"));
    CHECK(same_text(rms_status_name((rms_status)99), "unknown"));
    CHECK(same_text(rms_dtype_name(RMS_BF16), "bf16") &&
          same_text(rms_dtype_name(RMS_DTYPE_NONE), "none"));
    CHECK(same_text(rms_dtype_name((rms_dtype)7), "unknown") &&
          same_text(rms_feature_name(3), "unknown"));

    rms_shape longest = {.rank = INT32_MAX};
    for (int axis = 0; axis < RMS_MAX_RANK; axis++) longest.dims[axis] = INT64_MIN;
    const rms_shape_text formatted = rms_shape_format(longest);
    CHECK(strlen(formatted.text) == 176 && formatted.text[175] == ']');
}

TEST(a_message_can_quote_the_last_and_is_cut_when_long) {
    CHECK(rms_set_error(RMS_ERROR_IO, "inner %d", 7) == RMS_ERROR_IO);
    rms_set_error(RMS_ERROR_IO, "outer: %s", rms_last_error());
    CHECK(same_text(rms_last_error(), "outer: inner 7"));
    rms_set_error(RMS_ERROR_IO, "%9000s", "");
    CHECK(strlen(rms_last_error()) == 2047);
}

TEST(every_feature_of_an_operand_or_option_has_a_name) {
    EACH_ROLE (r) {
        if (rms_roles[r].feature)
            CHECK(!same_text(rms_feature_name(rms_roles[r].feature), "unknown"));
    }
    EACH_OPTION (o) {
        if (rms_options[o].feature)
            CHECK(!same_text(rms_feature_name(rms_options[o].feature), "unknown"));
    }
    CHECK(same_text(rms_feature_name(RMS_FEATURE_BF16), "bf16"));
    CHECK(same_text(rms_feature_name(RMS_FEATURE_GROUPS), "groups"));
}
