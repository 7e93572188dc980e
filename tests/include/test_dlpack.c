/* Tensors from and to DLPack. */
#include <math.h>

#include <rmsnorm/dlpack.h>

#include "suite.h"

static DLTensor floats(float *data, int rank, int64_t *shape, int64_t *strides) {
    return (DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, strides, 0};
}

static void count_release(void *count) { ++*(int *)count; }

TEST(normalizes_offset_and_strided_memory_in_place) {
    float data[] = {-1, 3, -1, 4, -1, 6, -1, 8};
    DLTensor source = floats(data, 2, (int64_t[]){2, 2}, (int64_t[]){-4, 2});
    source.byte_offset = 5 * sizeof(float);
    rms_device *device;
    rms_tensor *x;
    OK(rms_device_open_for("cpu", rms_dlpack_location(source.device), &device));
    OK(rms_tensor_from_dlpack(device, &source, NULL, NULL, &x));
    const rms_forward_args args = rms_forward_defaults(x, NULL, x);
    OK(rms_forward(&args));
    for (int i = 0; i < 8; i++) {
        const double expected = i % 2 ? (i % 4 == 1 ? 3 : 4) / sqrt(12.5) : -1;
        CHECK_THAT(fabs(data[i] - expected) < 1e-6, "element %d is %g", i, data[i]);
    }
    rms_tensor_release(x);
    rms_device_release(device);
}

TEST(null_strides_mean_packed_and_the_last_view_releases) {
    float data[6] = {0};
    const DLTensor source = floats(data, 2, (int64_t[]){2, 3}, NULL);
    int releases = 0;
    rms_device *device;
    rms_tensor *x, *row;
    OK(rms_device_open("reference", &device));
    OK(rms_tensor_from_dlpack(device, &source, count_release, &releases, &x));
    CHECK(rms_tensor_strides(x)[0] == 3 && rms_tensor_strides(x)[1] == 1);
    OK(rms_tensor_view(x, RMS_SHAPE(3), NULL, 3, &row));
    rms_tensor_release(x);
    CHECK(releases == 0);
    rms_tensor_release(row);
    CHECK(releases == 1);
    rms_device_release(device);
}

TEST(a_view_of_each_dtype_survives_the_round_trip) {
    const struct {
        rms_dtype dtype;
        int code, bits;
    } cases[] = {{RMS_F16, kDLFloat, 16},
                 {RMS_BF16, kDLBfloat, 16},
                 {RMS_F32, kDLFloat, 32},
                 {RMS_F64, kDLFloat, 64}};
    rms_device *device;
    OK(rms_device_open("reference", &device));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rms_tensor *base, *part, *back;
        OK(rms_tensor_zeros(device, cases[i].dtype, RMS_SHAPE(4, 5), &base));
        OK(rms_tensor_view(base, RMS_SHAPE(3, 2), (int64_t[]){-1, 5}, 7, &part));
        rms_dlpack_view view;
        OK(rms_tensor_to_dlpack(part, &view));
        const DLTensor *seen = &view.dl_tensor;
        CHECK(seen->data == (char *)rms_tensor_data(base) + 7 * cases[i].bits / 8);
        CHECK(seen->byte_offset == 0 && seen->ndim == 2);
        CHECK(seen->device.device_type == kDLCPU && seen->device.device_id == 0);
        CHECK(seen->dtype.code == cases[i].code && seen->dtype.bits == cases[i].bits);
        CHECK(seen->shape[0] == 3 && seen->shape[1] == 2);
        CHECK(seen->strides[0] == -1 && seen->strides[1] == 5);
        OK(rms_tensor_from_dlpack(device, seen, NULL, NULL, &back));
        CHECK(rms_tensor_dtype(back) == cases[i].dtype);
        CHECK(rms_tensor_data(back) == rms_tensor_data(part));
        rms_tensor_release(back);
        rms_tensor_release(part);
        rms_tensor_release(base);
    }
    rms_device_release(device);
}

TEST(empty_and_scalar_tensors_pass) {
    float value = 2;
    const DLTensor sources[] = {floats(NULL, 2, (int64_t[]){0, 128}, NULL),
                                floats(&value, 0, NULL, NULL)};
    rms_device *device;
    OK(rms_device_open("reference", &device));
    for (int i = 0; i < 2; i++) {
        rms_tensor *x;
        rms_dlpack_view view;
        OK(rms_tensor_from_dlpack(device, &sources[i], NULL, NULL, &x));
        OK(rms_tensor_to_dlpack(x, &view));
        CHECK(rms_tensor_count(x) == i);
        CHECK(view.dl_tensor.data == sources[i].data && view.dl_tensor.ndim == sources[i].ndim);
        rms_tensor_release(x);
    }
    rms_device_release(device);
}

TEST(pinned_memory_is_the_hosts_and_managed_memory_is_cudas) {
    CHECK(rms_dlpack_location((DLDevice){kDLCUDAHost, 0}).memory == RMS_MEMORY_HOST);
    CHECK(rms_dlpack_location((DLDevice){kDLROCMHost, 0}).memory == RMS_MEMORY_HOST);
    CHECK(rms_dlpack_location((DLDevice){kDLCUDAManaged, 0}).memory == RMS_MEMORY_CUDA);
    CHECK(rms_dlpack_location((DLDevice){kDLCUDA, 3}).memory == RMS_MEMORY_CUDA);
    CHECK(rms_dlpack_location((DLDevice){kDLCUDA, 3}).index == 3);
    CHECK(rms_dlpack_location((DLDevice){kDLExtDev, 0}).memory == RMS_MEMORY_OTHER);
}

static void refuses(rms_device *device, const DLTensor *source, const char *words) {
    int releases = 0;
    rms_tensor *x = NULL;
    FAILS(rms_tensor_from_dlpack(device, source, count_release, &releases, &x), RMS_ERROR_ARGUMENT,
          words);
    CHECK(!x && releases == 0);
}

TEST(bad_tensors_are_refused_and_not_released) {
    float data[4];
    int64_t shape[] = {4, 1, 1, 1, 1, 1, 1, 1, 1};
    DLTensor bad[8];
    for (int i = 0; i < 8; i++) bad[i] = floats(data, 1, shape, NULL);
    rms_device *device;
    OK(rms_device_open("reference", &device));
    refuses(device, NULL, "source is NULL");
    bad[0].ndim = 9;
    refuses(device, &bad[0], "9 dimensions");
    bad[1].ndim = -1;
    refuses(device, &bad[1], "-1 dimensions");
    bad[2].shape = NULL;
    refuses(device, &bad[2], "shape is NULL");
    bad[3].dtype.code = kDLInt;
    refuses(device, &bad[3], "code 0, 32 bits");
    bad[4].dtype.lanes = 4;
    refuses(device, &bad[4], "4 lanes");
    bad[5].device.device_type = kDLCUDA;
    refuses(device, &bad[5], "device type 2");
    bad[6].byte_offset = 2;
    refuses(device, &bad[6], "not aligned");
    bad[7].byte_offset = UINT64_C(1) << 63;
    refuses(device, &bad[7], "overflows");
    rms_device_release(device);
}

TEST(a_placeholder_has_nothing_to_export) {
    rms_device *device;
    rms_module *norm;
    rms_dlpack_view view;
    OK(rms_device_open("reference", &device));
    OK(rms_norm_placeholder(device, RMS_SHAPE(8), RMS_DEFAULT_EPS, &norm));
    FAILS(rms_tensor_to_dlpack(rms_norm_weight(norm), &view), RMS_ERROR_ARGUMENT, "placeholder");
    FAILS(rms_tensor_to_dlpack(NULL, &view), RMS_ERROR_ARGUMENT, "tensor is NULL");
    FAILS(rms_tensor_to_dlpack(rms_norm_weight(norm), NULL), RMS_ERROR_ARGUMENT, "view is NULL");
    rms_module_release(norm);
    rms_device_release(device);
}
