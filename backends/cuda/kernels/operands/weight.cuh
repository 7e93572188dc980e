/* Loading the weight and the bias, and storing their gradients. Where a function takes a row, any
 * row of the sample will do. */
#ifndef CUDA_KERNELS_OPERANDS_WEIGHT_CUH
#define CUDA_KERNELS_OPERANDS_WEIGHT_CUH

#include "kernels/tile/fragment.cuh"

/* Loads the weight or the bias. A call that lacks it gets zeros, and if it is the weight, the
 * call's weight_offset adds 1 to those. */
template <class Tiling>
DEVICE Fragment<typename Tiling::Weight> load_broadcast(const norm_params &params,
                                                        const tensor_ref &operand, uint32_t row,
                                                        Columns columns) {
    Fragment<typename Tiling::Weight> fragment;
    const ElementPointer source =
        Position(params, row, columns.first).in_broadcast<typename Tiling::Weight>(operand);
    fragment.load(source, columns.only_if(operand.data));
    return fragment;
}

/* The scale is the weight plus its offset. Past the row's end the offset is left out: it may be
 * infinite, and dy times the scale must be 0 there. */
template <class Tiling>
DEVICE void load_scale(const norm_params &params, uint32_t row, Columns columns,
                       Values<Tiling> &scale) {
    load_broadcast<Tiling>(params, params.weight, row, columns).widen(scale);
#pragma unroll
    for (int i = 0; i < Tiling::elements; i++)
        scale[i] += columns.has_vector<Tiling>(i / Tiling::vector_size) ? params.weight_offset : 0;
}

/* Finishes dweight or dbias, given its sums over a sample's rows: adds 0.0, which erases the sign
 * of a zero, then adds the old value if the call accumulates, and rounds once. */
template <class Tiling>
DEVICE void store_reduced(const norm_params &params, ElementPointer target, Columns columns,
                          Values<Tiling> &sums) {
    Values<Tiling> addends = {};
    add_in_place(sums, addends);
    if (params.accumulate) {
        load_values<Tiling>(target, columns, addends);
        add_in_place(sums, addends);
    }
    store_values<Tiling>(target, columns, sums);
}

#endif
