/* A loaded norm computes with its layer's gate and groups. */
#include <math.h>

#include "fixtures/models.h"

static rms_module *load_one_norm(const char *config, const char *name) {
    rms_module *norm = NULL;
    open_one_norm(config, name);
    OK(rms_model_load(model, name, NULL, reference_device(), &norm));
    return norm;
}

static rms_module *load_gated_norm(void) {
    return load_one_norm("{'model_type':'qwen3_next','rms_norm_eps':1.5}",
                         "layers.0.linear_attn.norm.weight");
}

static double element(const rms_tensor *tensor, int64_t index) {
    return rms_load(rms_tensor_data(tensor), RMS_F32, index);
}

TEST(a_gated_layer_needs_its_gate_and_applies_it) {
    rms_module *norm = load_gated_norm();
    rms_tensor *x = counting_tensor(RMS_F32, RMS_SHAPE(2));
    rms_tensor *y = counting_tensor(RMS_F32, RMS_SHAPE(2));
    FAILS(rms_module_forward(norm, x, y, NULL), RMS_ERROR_ARGUMENT, "needs a gate");

    /* x = (1, 2) has a mean square of 2.5, so rstd is 0.5. The last x_hat is then 1, and is
     * multiplied by its weight, 3, and by the SiLU of its gate, 2. */
    OK(rms_norm_forward_gated(norm, x, x, y, NULL));
    CHECK(fabs(element(y, 1) - 3 * 2 / (1 + exp(-2))) < 1e-5);
    rms_module_release(norm);
    rms_tensor_release(x);
    rms_tensor_release(y);
}

TEST(a_convention_from_a_later_version_is_refused) {
    rms_module *norm = load_gated_norm();
    rms_convention newer = *rms_norm_convention(norm);
    newer.reserved[0] = 1;
    FAILS(rms_norm_set_convention(norm, &newer), RMS_ERROR_UNSUPPORTED, "rms_convention");
    newer = (rms_convention){.gating = RMS_GATE_REQUIRED + 1};
    FAILS(rms_norm_set_convention(norm, &newer), RMS_ERROR_UNSUPPORTED, "rms_convention");
    rms_module_release(norm);
}

TEST(a_layer_with_groups_normalizes_each_group) {
    rms_module *norm = load_one_norm("{'model_type':'mamba2','n_groups':2,'layer_norm_epsilon':0}",
                                     "layers.0.mixer.norm.weight");
    rms_tensor *x = counting_tensor(RMS_F32, RMS_SHAPE(2));
    rms_tensor *y = counting_tensor(RMS_F32, RMS_SHAPE(2));

    /* In groups of one, each element is normalized to 1, so y is the weight. */
    OK(rms_module_forward(norm, x, y, NULL));
    CHECK(element(y, 0) == 2 && element(y, 1) == 3);
    rms_module_release(norm);
    rms_tensor_release(x);
    rms_tensor_release(y);
}
