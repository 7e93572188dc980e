/* Copies between layouts and dtypes in host memory. */
#include "fixtures.h"

TEST(a_copy_narrows_f32_as_rms_store_does) {
    static const uint32_t low_halves[] = {0,      1,      0xfff,  0x1000, 0x1001,
                                          0x3000, 0x7fff, 0x8000, 0x8001, 0xffff};
    rms_device *cpu = device_named("cpu");
    const int64_t count = 65536 + 7;
    rms_tensor *wide = empty(cpu, RMS_F32, RMS_SHAPE(count));
    uint32_t *words = rms_tensor_data(wide);
    for (int i = 0; i < 2 * LENGTH(low_halves); i++) {
        const rms_dtype dtype = i % 2 ? RMS_F16 : RMS_BF16;
        rms_tensor *narrow = empty(cpu, dtype, RMS_SHAPE(count));
        for (uint32_t at = 0; at < count; at++)
            words[at] = at % 41 ? at << 16 | low_halves[i / 2] : at << 31;
        OK(rms_tensor_copy(narrow, wide, NULL));
        const uint16_t *halves = rms_tensor_data(narrow);
        int64_t wrong = 0;
        for (int64_t at = 0; at < count; at++)
            wrong += halves[at] != rms_encode(rms_decode(words[at], RMS_F32), dtype);
        CHECK(wrong == 0);
    }
}

TEST(a_copy_takes_any_order_of_axes_to_any_other) {
    static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                    {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    const rms_shape shape = RMS_SHAPE(35, 3, 66);
    rms_device *cpu = device_named("cpu");
    for (int i = 0; i < 36 * 3; i++) {
        int64_t strides[2][3];
        for (int side = 0; side < 2; side++) {
            const int *order = orders[side ? i % 6 : i / 6 % 6];
            for (int64_t k = 0, stride = 1; k < 3; stride *= shape.dims[order[k++]])
                strides[side][order[k]] = stride;
        }
        const rms_dtype from = (rms_dtype[]){RMS_BF16, RMS_F32, RMS_F64}[i / 36],
                        to = i % 5 ? from : RMS_F64;
        const rms_tensor *source = view_of(randn(cpu, from, shape, 1), shape, strides[0], 0);
        rms_tensor *target = view_of(empty(cpu, to, shape), shape, strides[1], 0);
        OK(rms_tensor_copy(target, source, NULL));
        int64_t wrong = 0;
        for (int64_t at = 0; at < rms_tensor_count(source); at++) {
            const int64_t index[] = {at / 198, at / 66 % 3, at % 66};
            int64_t places[2] = {0};
            for (int k = 0; k < 6; k++) places[k / 3] += index[k % 3] * strides[k / 3][k % 3];
            wrong += rms_load(rms_tensor_data(source), from, places[0]) !=
                     rms_load(rms_tensor_data(target), to, places[1]);
        }
        CHECK(wrong == 0);
    }
}
