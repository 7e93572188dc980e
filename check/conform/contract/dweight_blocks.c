/* The cap on dweight's blocks shows only past 2^23 elements. Rows that overlap take little memory,
 * and only cpu's bits can judge so many in good time. */
#include "check/conform/contract/contract.h"

enum { ROW_STEP = 8 };

static rms_status dweight_on(rms_device *device, const spec *flat, const arrays *inputs,
                             rms_shape shape, int groups, void *values) {
    enum { X, DY, WEIGHT, X_ROWS, DY_ROWS, DWEIGHT, TENSORS };
    const int64_t width = shape.dims[1], strides[] = {ROW_STEP, 1};
    rms_tensor *made[TENSORS] = {0};
    rms_status status = RMS_OK;
    for (int i = X; i <= DY && !status; i++) {
        status = rms_tensor_empty(device, flat->dtypes[RMS_X], RMS_SHAPE(flat->width), &made[i]);
        if (!status)
            status = rms_tensor_write(made[i], inputs->of[i == X ? RMS_X : RMS_DY],
                                      flat->dtypes[RMS_X], flat->width, NULL);
        if (!status) status = rms_tensor_view(made[i], shape, strides, 0, &made[X_ROWS + i]);
    }
    if (!status) status = rms_tensor_view(made[X], RMS_SHAPE(width), NULL, 0, &made[WEIGHT]);
    if (!status) status = rms_tensor_empty(device, RMS_F32, RMS_SHAPE(width), &made[DWEIGHT]);
    rms_backward_args args =
        rms_backward_defaults(made[X_ROWS], made[WEIGHT], made[DY_ROWS], NULL, made[DWEIGHT]);
    args.groups = groups;
    if (!status) status = rms_backward(&args);
    if (!status) status = rms_tensor_read(made[DWEIGHT], values, RMS_F32, width, NULL);
    for (int i = 0; i < TENSORS; i++) rms_tensor_release(made[i]);
    return status;
}

static rms_status compare_dweights(subject *it, rms_shape shape, int groups) {
    const int64_t width = shape.dims[1];
    const spec flat = backward_spec(it->dtype, 1, shape.dims[0] * ROW_STEP + width);
    const spec row = {.outer = {1, 1, 1}, .width = width, .dtypes[RMS_DWEIGHT] = RMS_F32};
    if (it->dtype == RMS_F64) return RMS_ERROR_UNSUPPORTED; /* its bits are not specified */
    arrays inputs = {0}, theirs = {0}, cpus = {0};
    rms_status status = draw_inputs(&flat, &inputs);
    if (!status) status = allocate_array(&row, RMS_DWEIGHT, &theirs);
    if (!status) status = allocate_array(&row, RMS_DWEIGHT, &cpus);
    if (!status)
        status = dweight_on(it->device, &flat, &inputs, shape, groups, theirs.of[RMS_DWEIGHT]);
    if (!status) status = dweight_on(it->cpu, &flat, &inputs, shape, groups, cpus.of[RMS_DWEIGHT]);
    if (!status) expect_same(&row, &cpus, &theirs, OTHER_BITS, "here, not on cpu", &it->fault);
    for (int i = 0; i < width && !status; i++)
        it->hash = mix_bits(it->hash + canonical_bits(theirs.of[RMS_DWEIGHT], RMS_F32, i) + 1);
    free_arrays(&inputs);
    free_arrays(&theirs);
    free_arrays(&cpus);
    return status;
}

rms_status test_dweight_cap(subject *it, int width) {
    return compare_dweights(it,
                            RMS_SHAPE(width < 4096    ? 33600
                                      : width == 4096 ? 4200
                                                      : 2100,
                                      width),
                            1);
}

/* The cap follows a group's width. The whole row's would give larger blocks here. */
rms_status test_cap_of_groups(subject *it, int groups) {
    return compare_dweights(it, RMS_SHAPE(2100, 257L * groups), groups);
}
