/* Which row and which columns a thread holds, and where they lie in memory. */
#ifndef CUDA_TILING_CUH
#define CUDA_TILING_CUH

#include <hardware.cuh>

#include "job.h"

/* A `tiling` of job.h, for the compiler. The threads of a segment take turns at runs of elements,
 * so that their accesses adjoin. A thread's element `lanes * k + e` is link k in the chain of its
 * lane e. */
template <int Lanes, int Links, int Run, rms_dtype Dtype, rms_dtype WeightDtype, int Abilities>
struct Tiling {
    static constexpr int lanes = Lanes, links = Links, run = Run;
    static constexpr rms_dtype dtype = Dtype, weight_dtype = WeightDtype;
    static constexpr bool gated = Abilities & GATED, has_outer_axes = Abilities & OUTER_AXES,
                          has_slices = Abilities & SLICES;

    static constexpr int elements = Lanes * Links, runs = elements / Run; /* of one thread */
    static constexpr int segment_threads = SEGMENT_LANES / Lanes;
    static constexpr int run_stride = segment_threads * Run; /* from a thread's run to its next */
    static constexpr bool narrow = Links < CHAIN_LINKS;      /* a team is one segment's threads */

    using OneLink = Tiling<Lanes, 1, Run, Dtype, WeightDtype, Abilities>;
    template <rms_dtype Other> using WithDtype = Tiling<Lanes, Links, Run, Other, Other, Abilities>;
    using Weight = WithDtype<WeightDtype>;

    DEVICE static rms_dtype dtype_of(const view &operand) {
        return Dtype != ANY_DTYPE ? Dtype : operand.dtype;
    }
};

/* The entry of a kernel template in one of job.h's lists. The other arguments are a `tiling`. */
/* clang-format off */
#define TILED_KERNEL(function, threads, name, ...) \
    {#function "<" name ">", function<Tiling<__VA_ARGS__>>, threads, {__VA_ARGS__}}
/* clang-format on */

DEVICE int size_of(rms_dtype dtype) { return dtype == RMS_F32 ? 4 : 2; }

/* A thread's columns, counted from the start of its group. */
struct Columns {
    int64_t first; /* where its first run starts */
    int extent;    /* how far the row goes on from there; 0 or less if the thread holds nothing */

    /* Those of thread `member` of a team whose slice starts at `slice_start`. */
    template <class T> DEVICE static Columns of(uint32_t member, uint32_t slice_start, int width) {
        const uint32_t first = slice_start + member / T::segment_threads * SEGMENT +
                               member % T::segment_threads * T::run;
        return {first, width - static_cast<int>(first)};
    }

    DEVICE Columns from_link(int link) const {
        const int skipped = link * SEGMENT_LANES;
        return {first + skipped, extent - skipped};
    }

    /* A team past the last row holds nothing, but still takes part in its warp's shuffles. */
    DEVICE Columns only_if(bool has_row) const { return {first, has_row ? extent : 0}; }

    template <class T> DEVICE bool has_run(int run) const { return run * T::run_stride < extent; }
};

/* A block's place in the grid. Along x the grid counts tiles of rows: those of one block's teams,
 * or of one cluster. Along y it counts the slices of rows that no cluster holds, and along z the
 * groups. */
template <class T> struct GridIndex {
    uint32_t row_tile = blockIdx.x, slice = 0;

    DEVICE explicit GridIndex(const grid_shape &grid) {
        if (!T::has_slices) return;
        slice = grid.cluster > 1 ? rank_in_cluster() : blockIdx.y;
        if (grid.cluster > 1) row_tile = cluster_index();
    }

    /* The number of this thread's team, among those of all tiles. */
    DEVICE uint32_t team() const { return row_tile * blockDim.y + threadIdx.y; }

    DEVICE Columns columns(const grid_shape &grid) const {
        return Columns::of<T>(threadIdx.x, slice * blockDim.x * T::elements, grid.columns);
    }
};

DEVICE uint32_t thread_in_block() { return threadIdx.y * blockDim.x + threadIdx.x; }

/* Turns a column of this block's group into a column of the whole row. */
DEVICE int64_t in_whole_row(const norm_job &job, int64_t column) {
    const uint32_t group_start = blockIdx.z * static_cast<uint32_t>(job.width);
    return group_start + column;
}

/* An element of an operand. */
struct ElementPointer {
    char *address;
    rms_dtype dtype;
};

/* One column of one row, in whichever operand. */
class RowColumn {
  public:
    DEVICE RowColumn(const norm_job &job, uint32_t row_index, int64_t group_column)
        : row(row_index), plane(divide(row, job.inner_axis)),
          outermost(divide(plane, job.middle_axis)), column(in_whole_row(job, group_column)) {}

    template <class T> DEVICE ElementPointer in(const view &operand) const {
        const ElementPointer first_row = in_only_row<T>(operand);
        int64_t offset = row * operand.stride_deltas[2];
        if (T::has_outer_axes)
            offset += plane * operand.stride_deltas[1] + outermost * operand.stride_deltas[0];
        make_opaque(offset); /* or the compiler repeats those products for each access */
        return {first_row.address + offset, first_row.dtype};
    }

    /* For the weight and dweight. */
    template <class T> DEVICE ElementPointer in_only_row(const view &operand) const {
        const rms_dtype dtype = T::dtype_of(operand);
        return {operand.data + column * size_of(dtype), dtype};
    }

  private:
    uint32_t row, plane, outermost;
    int64_t column;

    DEVICE static uint32_t divide(uint32_t number, divisor by) {
        return static_cast<uint32_t>(uint64_t{number} * by.multiplier >> by.shift);
    }
};

#endif
