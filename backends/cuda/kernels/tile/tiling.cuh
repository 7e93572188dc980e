/* Which row and which columns a thread holds, and where they lie in each operand. kernels/sizes.h
 * defines the words. */
#ifndef CUDA_KERNELS_TILE_TILING_CUH
#define CUDA_KERNELS_TILE_TILING_CUH

#include <hardware.cuh>

#include "kernels/lists.h"
#include "kernels/tile/formats.cuh"

/* A `tiling` of kernels/lists.h, as constants for the compiler.
 *
 * The threads of a segment take vectors in rotation, so that their accesses coalesce. With 16
 * threads and vectors of 4 elements, thread t holds the columns
 *
 *     4t to 4t + 3,   64 + 4t to 64 + 4t + 3,   128 + 4t to ...,   192 + 4t to ...
 *
 * In every tiling, a thread's element `chains * k + c` is link k of its chain c. */
template <int Chains, int Links, int VectorSize, rms_dtype Dtype, rms_dtype WeightDtype,
          int Capabilities>
struct StaticTiling {
    static constexpr int chains = Chains, links = Links, vector_size = VectorSize;
    static constexpr rms_dtype dtype = Dtype, weight_dtype = WeightDtype;
    static constexpr bool gated = Capabilities & GATED;
    static constexpr bool has_outer_axes = Capabilities & OUTER_AXES;
    static constexpr bool has_slices = Capabilities & SLICES;
    static constexpr bool modulated = Capabilities & MODULATED;
    static constexpr bool has_epilogue = Capabilities & EPILOGUE;

    /* What one thread holds. */
    static constexpr int elements = Chains * Links, vectors = elements / VectorSize;
    static constexpr int segment_threads = SEGMENT_CHAINS / Chains;
    /* The columns from one of a thread's vectors to its next. */
    static constexpr int vector_stride = segment_threads * VectorSize;
    /* A narrow tiling holds only the first links of a single segment, and so takes only rows of at
     * most Links * SEGMENT_CHAINS elements. */
    static constexpr bool narrow = Links < CHAIN_LINKS;

    /* The same columns, for a thread that takes one link at a time or reads another dtype. */
    using OneLink = StaticTiling<Chains, 1, VectorSize, Dtype, WeightDtype, Capabilities>;
    template <rms_dtype Other>
    using WithDtype = StaticTiling<Chains, Links, VectorSize, Other, Other, Capabilities>;
    using Weight = WithDtype<WeightDtype>;

    DEVICE static rms_dtype dtype_of(const tensor_ref &operand) {
        return Dtype != ANY_DTYPE ? Dtype : operand.dtype;
    }
};

/* The entry of a kernel template in its list. The last arguments are the fields of a `tiling`. */
/* clang-format off */
#define TILED_KERNEL(function, max_threads, name, ...) \
    {#function "<" name ">", function<StaticTiling<__VA_ARGS__>>, max_threads, {__VA_ARGS__}}
/* clang-format on */

/* A thread's columns, counted from the start of its group. */
struct Columns {
    int64_t first; /* where its first vector starts */
    int remaining; /* the columns from there to the row's end; 0 or less if it holds nothing */

    /* The columns of one of the threads that share the slice from `slice_start` on. */
    template <class Tiling>
    DEVICE static Columns of(uint32_t thread, uint32_t slice_start, int width) {
        const uint32_t first = slice_start + thread / Tiling::segment_threads * SEGMENT_ELEMENTS +
                               thread % Tiling::segment_threads * Tiling::vector_size;
        return {first, width - static_cast<int>(first)};
    }

    DEVICE Columns from_link(int link) const {
        const int skipped = link * SEGMENT_CHAINS;
        return {first + skipped, remaining - skipped};
    }

    /* Gives no columns unless the condition holds. That is how a thread without a row or without an
     * operand makes no access, and yet takes part in its warp's shuffles. */
    DEVICE Columns only_if(bool condition) const { return {first, condition ? remaining : 0}; }

    /* A vector lies either wholly inside the row or wholly past its end. For a width that would cut
     * one, the planner chooses a tiling whose vector size is 1. */
    template <class Tiling> DEVICE bool has_vector(int vector) const {
        return vector * Tiling::vector_stride < remaining;
    }
};

DEVICE uint32_t divide(uint32_t number, fast_divisor by) {
    return static_cast<uint32_t>(uint64_t{number} * by.multiplier >> by.shift);
}

/* Where a tile lies, in a grid whose tiles each keep to one sample. */
struct TileInSample {
    uint32_t sample, index; /* the index counts from the sample's first tile */
    uint32_t sample_start;  /* the sample's first row, by which its weight and bias are found */

    DEVICE TileInSample(const sample_params &samples, uint32_t tile)
        : sample(divide(tile, samples.by_tiles)), index(tile - sample * samples.tiles),
          sample_start(sample * samples.rows) {}
};

/* A block's place in the grid. Along x the grid counts tiles, along y the slices of rows that no
 * cluster holds, and along z the groups. The blocks of a cluster share a tile, a slice for each. */
template <class Tiling> struct GridIndex {
    uint32_t tile = blockIdx.x, slice = 0;

    DEVICE explicit GridIndex(const grid_params &grid) {
        if (!Tiling::has_slices) return;
        slice = grid.cluster_blocks > 1 ? rank_in_cluster() : blockIdx.y;
        if (grid.cluster_blocks > 1) tile = cluster_index();
    }

    /* threadIdx.y, counted across all tiles. In forward, that is the thread's row. */
    DEVICE uint32_t global_y() const { return tile * blockDim.y + threadIdx.y; }

    DEVICE Columns columns(const grid_params &grid) const {
        return Columns::of<Tiling>(threadIdx.x, slice * blockDim.x * Tiling::elements,
                                   grid.columns);
    }
};

DEVICE uint32_t thread_in_block() { return threadIdx.y * blockDim.x + threadIdx.x; }

/* Turns a column of this block's group into a column of the whole row. */
DEVICE int64_t column_in_whole_row(const norm_params &params, int64_t column) {
    const uint32_t group_start = blockIdx.z * static_cast<uint32_t>(params.width);
    return group_start + column;
}

struct ElementPointer {
    char *address;
    rms_dtype dtype;
};

/* A row and a column, which can be looked up in any operand. */
class Position {
  public:
    DEVICE Position(const norm_params &params, uint32_t row_index, int64_t column_in_group)
        : row(row_index), plane(divide(row, params.inner_axis)),
          outermost(divide(plane, params.middle_axis)),
          column(column_in_whole_row(params, column_in_group)) {}

    template <class Tiling> DEVICE ElementPointer in(const tensor_ref &operand) const {
        const ElementPointer first_row = in_first_row<Tiling>(operand);
        int64_t offset = row * operand.stride_deltas[2];
        if (Tiling::has_outer_axes)
            offset += plane * operand.stride_deltas[1] + outermost * operand.stride_deltas[0];
        make_opaque(offset); /* or the compiler repeats those products for each access */
        return {first_row.address + offset, first_row.dtype};
    }

    /* For an operand that a sample's rows share: the weight, the bias, or a gradient of theirs. */
    template <class Tiling> DEVICE ElementPointer in_broadcast(const tensor_ref &operand) const {
        return Tiling::modulated ? in<Tiling>(operand) : in_first_row<Tiling>(operand);
    }

  private:
    /* The factors of tensor_ref's three deltas: r, r / outer[2] and r / outer[2] / outer[1]. */
    uint32_t row, plane, outermost;
    int64_t column;

    template <class Tiling> DEVICE ElementPointer in_first_row(const tensor_ref &operand) const {
        const rms_dtype dtype = Tiling::dtype_of(operand);
        return {operand.data + column * size_of(dtype), dtype};
    }
};

#endif
