/* Finishes dweight, where backward_rows took more than one thread block to cover the rows. */
#include "elements.cuh"
#include "pairs.cuh"

namespace {

/* Enough for the 8192 row blocks that dweight can have. */
constexpr int stack_depth = 14;

/* One element of a row block's partial row, from the terms that backward_rows left. */
DEVICE float chain_terms(const norm_job &job, int row_block, int64_t column) {
    const int rows = static_cast<int>(job.rows) - row_block * ROW_BLOCK_MIN_ROWS;
    const float *terms = job.terms + 2 * job.full_width * row_block * ROW_BLOCK_MIN_ROWS + column;
    float partial = 0;
#pragma unroll
    for (int i = 0; i < ROW_BLOCK_MIN_ROWS; i++, terms += 2 * job.full_width) {
        const float dy = i < rows ? load<float>(terms) : 0;
        const float xhat = i < rows ? load<float>(terms + job.full_width) : 0;
        partial = fmaf(dy, xhat, partial);
    }
    return partial;
}

DEVICE void store_dweight(const norm_job &job, int64_t column, float sum) {
    with_format(job.dweight.dtype, [&](auto format) {
        using F = decltype(format);
        char *address = job.dweight.data + column * F::size;
        float total = sum + 0.0F;
        if (job.accumulate) {
            Bits<F, 1> old;
            old.read(address);
            total += old[0];
        }
        Bits<F, 1>::nearest(&total).write(address);
    });
}

/* threadIdx.x is a column. The threads along y each add consecutive partial rows of it. */
__global__ void __launch_bounds__(HELPER_THREADS)
    add_partials(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    const int64_t column = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    const bool has_column = column < job.full_width;
    const int first = static_cast<int>(threadIdx.y) * job.thread_partials;
    const int rest = has_column ? job.partial_count - first : 0;
    const int count = rest < job.thread_partials ? rest : job.thread_partials;
    wait_for_earlier_kernels();

    float sum[1];
    if (job.terms) {
        sum[0] = long_pairs<1, stack_depth>(
            count, [&](int i) { return chain_terms(job, first + i, column); });
    } else {
        const float *partials = job.partials + first * job.full_width + column;
        sum[0] = long_pairs<PARTIALS_AT_ONCE, stack_depth>(count, [&](int) {
            const float partial = load<float>(partials);
            partials += job.full_width;
            return partial;
        });
    }
    pairs_across_block(sum, reinterpret_cast<float *>(shared_memory()));
    if (threadIdx.y == 0 && has_column) store_dweight(job, column, sum[0]);
}

} // namespace

const kernel rms_cuda_add_partials[] = {{"add_partials", add_partials, HELPER_THREADS, {}}, {}};
