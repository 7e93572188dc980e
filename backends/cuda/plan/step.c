#include "plan/step.h"

#include "plan/integers.h"

static void skip_columns(tensor_ref *operand, int64_t columns) {
    if (operand->data) operand->data += columns * rms_dtype_size(operand->dtype);
}

step rms_cuda_part_of_step(const step *whole, int64_t first_slice, int64_t first_group,
                           const gpu_limits *limits) {
    step part = *whole;
    norm_params *params = &part.params.norm;
    /* The kernels count the columns of one launch in 32 bits. */
    const int64_t most_groups = min(limits->grid_z, max(INT32_MAX / params->width, 1));
    part.grid_y = min(whole->grid_y - first_slice, limits->grid_y);
    part.grid_z = min(whole->grid_z - first_group, most_groups);

    const int64_t slice_width = (int64_t)whole->block_x * elements_per_thread(whole->kernel);
    const int64_t column_in_group = first_slice * slice_width;
    const int64_t slices = part.grid_y * part.cluster_blocks;
    params->grid.columns = (int32_t)min(params->width - column_in_group, slices * slice_width);

    const int64_t column = first_group * params->width + column_in_group;
#define SKIP_COLUMNS(role, field, ...) skip_columns(&params->field, column);
    RMS_OPERAND_LIST(SKIP_COLUMNS)
#undef SKIP_COLUMNS
    if (params->partials) params->partials += column;
    if (params->bias_partials) params->bias_partials += column;
    if (params->terms) params->terms += column;

    const int64_t rows_before = first_group * params->rows;
    if (params->sums) params->sums += rows_before * params->grid.slices + first_slice;
    if (params->forward_stats) params->forward_stats += rows_before;
    if (params->backward_stats) params->backward_stats += rows_before;
    return part;
}
