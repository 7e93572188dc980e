/* Tensors of random values. */
#include <fenv.h>

#include "fixtures.h"

TEST(randn_depends_on_seed_dtype_and_index_alone) {
    rms_device *cpu = device_named("cpu");
    for (int i = 0; i < LENGTH(dtypes); i++) {
        const rms_tensor *drawn = randn(cpu, dtypes[i], RMS_SHAPE(35), 7);
        fesetround(FE_UPWARD);
        const rms_tensor *elsewhere = randn(device_named("mock"), dtypes[i], RMS_SHAPE(5, 7), 7);
        CHECK(fegetround() == FE_UPWARD);
        fesetround(FE_TONEAREST);
        CHECK(same_values(drawn, elsewhere));
        CHECK(holds(randn(cpu, dtypes[i], RMS_SHAPE(10), 7), values_of(drawn)));
        CHECK(!same_values(drawn, randn(cpu, dtypes[i], RMS_SHAPE(35), 8)));
    }
}

/* Each limit is five standard errors. */
TEST(randn_is_standard_normal) {
    const int count = 100000;
    const double *x = values_of(randn(device_named("cpu"), RMS_F64, RMS_SHAPE(count + 1), 0));
    double mean = 0, variance = 0, fourth = 0, neighbours = 0;
    for (int i = 0; i < count; i++) {
        mean += x[i] / count;
        variance += x[i] * x[i] / count;
        fourth += pow(x[i], 4) / count;
        neighbours += x[i] * x[i + 1] / count;
    }
    CHECK(fabs(mean) < 0.016 && fabs(neighbours) < 0.016);
    CHECK(fabs(variance - 1) < 0.023 && fabs(fourth - 3) < 0.16);
}
