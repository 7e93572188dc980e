/* Loading the weight, and storing dweight. */
#ifndef CUDA_KERNELS_OPERANDS_WEIGHT_CUH
#define CUDA_KERNELS_OPERANDS_WEIGHT_CUH

#include "kernels/tile/fragment.cuh"

/* A call without a weight gets zeros, to which its weight_offset adds 1. */
template <class Tiling>
DEVICE Fragment<typename Tiling::Weight> load_weight(const norm_params &params, Columns columns) {
    Fragment<typename Tiling::Weight> weight;
    const ElementPointer source =
        Position(params, 0, columns.first).in_broadcast<typename Tiling::Weight>(params.weight);
    weight.load(source, columns.only_if(params.weight.data));
    return weight;
}

/* The scale is the weight plus its offset. Past the row's end the offset is left out: it may be
 * infinite, and dy times the scale must be 0 there. */
template <class Tiling>
DEVICE void load_scale(const norm_params &params, Columns columns, Values<Tiling> &scale) {
    load_weight<Tiling>(params, columns).widen(scale);
#pragma unroll
    for (int i = 0; i < Tiling::elements; i++)
        scale[i] += columns.has_vector<Tiling>(i / Tiling::vector_size) ? params.weight_offset : 0;
}

/* The epilogue of dweight, given its sums over all rows: adds 0.0, which erases the sign of a zero,
 * then adds the old dweight if the call accumulates, and rounds once. */
template <class Tiling>
DEVICE void store_dweight(const norm_params &params, ElementPointer dweight, Columns columns,
                          Values<Tiling> &sums) {
    Values<Tiling> addends = {};
    add_in_place(sums, addends);
    if (params.accumulate) {
        load_values<Tiling>(dweight, columns, addends);
        add_in_place(sums, addends);
    }
    store_values<Tiling>(dweight, columns, sums);
}

#endif
