#include "plan/copy.h"

#include "plan/integers.h"

static copy_side side_of(const rms_strided *strided, int32_t rank) {
    copy_side side = {.data = rms_address(strided->buffer), .dtype = strided->dtype};
    for (int axis = 0; axis < rank; axis++)
        side.strides[axis] = strided->strides[axis] * rms_dtype_size(strided->dtype);
    return side;
}

static step plan_elements(const rms_copy *copy, copy_side source, float fill_value) {
    copy_params params = {.rank = copy->rank,
                          .count = 1,
                          .source = source,
                          .target = side_of(&copy->target, copy->rank),
                          .fill_value = fill_value};
    for (int axis = 0; axis < copy->rank; axis++) {
        params.shape[axis] = copy->shape[axis];
        params.count *= copy->shape[axis];
    }
    const int64_t block_elements = (int64_t)HELPER_BLOCK_THREADS * COPIES_PER_THREAD;
    return (step){.kernel = rms_cuda_copy_elements,
                  .params.copy = params,
                  .grid_x = ceil_div(params.count, block_elements),
                  .grid_y = 1,
                  .grid_z = 1,
                  .block_x = HELPER_BLOCK_THREADS,
                  .block_y = 1,
                  .cluster_blocks = 1};
}

step rms_cuda_plan_copy(const rms_copy *copy) {
    return plan_elements(copy, side_of(&copy->source, copy->rank), 0);
}

step rms_cuda_plan_fill(const rms_copy *copy, float value) {
    return plan_elements(copy, (copy_side){.data = NULL, .dtype = RMS_F32}, value);
}
