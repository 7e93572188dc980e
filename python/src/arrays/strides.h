// Lays out a new array in memory as another one is, such as a channels-last image.
#ifndef PYTHON_ARRAYS_STRIDES_H
#define PYTHON_ARRAYS_STRIDES_H

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <tuple>

#include <rmsnorm/dlpack.h>

// In elements. Only the first `rank` of them count.
struct array_strides {
    int32_t rank;
    std::array<int64_t, RMS_MAX_RANK> values;
};

// Returns strides that leave no gap, and that order the axes as the tensor's own strides do. An
// axis that is broadcast has no place in memory, and so keeps the one that it has in the shape.
// The rank must be at most RMS_MAX_RANK.
inline array_strides dense_strides_like(const DLTensor &tensor) {
    const int64_t *strides = tensor.strides; // NULL for row-major order
    // An axis of size 1 may have the same stride as the axis outside it, so sizes break a tie.
    const auto outwardness = [&](int axis) {
        return std::tuple(std::abs(strides[axis]), tensor.shape[axis], -axis);
    };

    std::array<int, RMS_MAX_RANK> outermost_first{};
    std::iota(outermost_first.begin(), outermost_first.end(), 0);
    for (int outer = 0; strides && outer < tensor.ndim; outer++) {
        for (int inner = outer + 1; inner < tensor.ndim; inner++) {
            int &first = outermost_first[outer], &second = outermost_first[inner];
            if (strides[first] != 0 && outwardness(first) < outwardness(second))
                std::swap(first, second);
        }
    }

    array_strides dense{tensor.ndim, {}};
    int64_t stride = 1;
    for (int place = tensor.ndim - 1; place >= 0; place--) {
        const int axis = outermost_first[place];
        dense.values[axis] = stride;
        stride *= std::max<int64_t>(tensor.shape[axis], 1);
    }
    return dense;
}

#endif
