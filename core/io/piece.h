/* Walking a tensor in pieces, so that a copy of it needs bounded memory. check/ uses this too. */
#ifndef CORE_IO_PIECE_H
#define CORE_IO_PIECE_H

#include <rmsnorm/tensor.h>

/* A view of the elements from row-major index `first` on: at least one, and at most `most`. With
 * any strides, that is a range on one axis and all of the axes after it. */
static inline rms_status view_piece(const rms_tensor *tensor, int64_t first, int64_t most,
                                    rms_tensor **piece) {
    rms_shape shape = rms_tensor_shape(tensor);
    const int64_t *strides = rms_tensor_strides(tensor);
    int64_t offset = 0;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        const int64_t size = shape.dims[axis], index = first % size;
        offset += index * strides[axis];
        first /= size;
        shape.dims[axis] = size - index < most ? size - index : most;
        most = shape.dims[axis] == size ? most / size : 1;
    }
    return rms_tensor_view(tensor, shape, strides, offset, piece);
}

#endif
