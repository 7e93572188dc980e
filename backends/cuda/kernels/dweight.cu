/* add_partials finishes dweight, where backward's main kernel could not do that. It adds the
 * partial rows that the kernel left in the scratch. A call with few rows leaves each row's
 * *terms* there instead, which are its dy and its x_hat. This kernel then first makes the partial
 * rows from those.
 *
 * dbias is finished in the same way. If a call has both, blockIdx.y is 0 for dweight and 1 for
 * dbias. */
#include "kernels/operands/weight.cuh"
#include "kernels/reduce/pairwise.cuh"

namespace {

/* For streaming_pairwise_sum. dweight has at most 8192 row blocks, which is under 2^14. */
constexpr int stack_depth = 14;

/* One element of a row block's partial row. Calls that leave terms have the smallest row blocks. */
DEVICE float partial_from_terms(const norm_params &params, int row_block, int64_t column) {
    const int rows = static_cast<int>(params.rows) - row_block * MIN_ROW_BLOCK_ROWS;
    const float *terms =
        params.terms + 2 * params.full_width * row_block * MIN_ROW_BLOCK_ROWS + column;
    float partial = 0;
#pragma unroll
    for (int i = 0; i < MIN_ROW_BLOCK_ROWS; i++, terms += 2 * params.full_width) {
        const float dy = i < rows ? load<float>(terms) : 0;
        const float x_hat = i < rows ? load<float>(terms + params.full_width) : 0;
        partial = fmaf(dy, x_hat, partial);
    }
    return partial;
}

DEVICE void store_column(const norm_params &params, const tensor_ref &gradient, uint32_t row,
                         int64_t column, float (&sum)[1]) {
    using AnyDtype = StaticTiling<1, 1, 1, ANY_DTYPE, ANY_DTYPE, OUTER_AXES>;
    char *start = gradient.data;
    /* A call with one sample does without the divisors, which would cost it a cache miss. */
    if (row > 0) start = Position(params, row, 0).in<AnyDtype>(gradient).address;
    with_format(gradient.dtype, [&](auto format) {
        using Format = decltype(format);
        using OneElement = AnyDtype::WithDtype<Format::dtype>;
        const ElementPointer target = {start + column * Format::size, Format::dtype};
        store_reduced<OneElement>(params, target, Columns{column, 1}, sum);
    });
}

/* threadIdx.x is a column. The threads along y each add consecutive partial rows of it, a power of
 * two of them, so that each thread's sum is one subtree of the whole. Here a tile is the columns
 * that one block takes. */
__global__ void __launch_bounds__(HELPER_BLOCK_THREADS)
    add_partials(const __grid_constant__ kernel_params argument) {
    const norm_params &params = argument.norm;
    const bool is_dbias = blockIdx.y == 1 || !params.dweight.data;
    const TileInSample tile(params.samples, blockIdx.x);
    const int64_t column = int64_t{tile.index} * blockDim.x + threadIdx.x;
    const bool has_column = column < params.full_width;
    const int first = static_cast<int>(threadIdx.y) * params.partials_per_thread;
    const int rest = has_column ? params.partial_count - first : 0;
    const int count = rest < params.partials_per_thread ? rest : params.partials_per_thread;
    wait_for_earlier_kernels();

    float sum[1];
    if (params.terms) {
        sum[0] = streaming_pairwise_sum<1, stack_depth>(
            count, [&](int i) { return partial_from_terms(params, first + i, column); });
    } else {
        const int64_t first_in_call = int64_t{tile.sample} * params.partial_count + first;
        const float *next = (is_dbias ? params.bias_partials : params.partials) +
                            first_in_call * params.full_width + column;
        sum[0] = streaming_pairwise_sum<PARTIALS_IN_FLIGHT, stack_depth>(count, [&](int) {
            const float partial = load<float>(next);
            next += params.full_width;
            return partial;
        });
    }
    pairwise_sum_along_y(sum, reinterpret_cast<float *>(shared_memory()));
    if (threadIdx.y == 0 && has_column)
        store_column(params, is_dbias ? params.dbias : params.dweight, tile.sample_start, column,
                     sum);
}

} // namespace

const kernel rms_cuda_add_partials[] = {{"add_partials", add_partials, HELPER_BLOCK_THREADS, {}},
                                        {}};
