/* The kernel behind the copy and fill slots. It takes any strides, and converts between dtypes.
 * Between equal dtypes it keeps every bit, even of a NaN. */
#include "kernels/tile/formats.cuh"

namespace {

/* Where the element with this row-major index lies on each side, in bytes. */
struct Offsets {
    int64_t source = 0, target = 0;

    DEVICE Offsets(const copy_params &params, int64_t index) {
        for (int axis = params.rank - 1; axis >= 0; axis--) {
            const int64_t outer_index = axis > 0 ? index / params.shape[axis] : 0;
            const int64_t coordinate = index - outer_index * params.shape[axis];
            source += coordinate * params.source.strides[axis];
            target += coordinate * params.target.strides[axis];
            index = outer_index;
        }
    }
};

template <class From, class To> DEVICE RawVector<To, 1> convert(RawVector<From, 1> element) {
    if constexpr (From::dtype == To::dtype) {
        return element;
    } else {
        const float value = element[0];
        return RawVector<To, 1>::nearest(&value);
    }
}

/* All of a thread's loads come before its first store, so that they are in flight together. */
template <class From, class To>
DEVICE void copy_own_elements(const copy_params &params, int64_t first) {
    RawVector<From, 1> elements[COPIES_PER_THREAD];
    char *targets[COPIES_PER_THREAD] = {};
#pragma unroll
    for (int i = 0; i < COPIES_PER_THREAD; i++) {
        const int64_t index = first + int64_t{i} * HELPER_BLOCK_THREADS;
        if (index >= params.count) break;
        const Offsets offsets(params, index);
        if (params.source.data) {
            elements[i].read(params.source.data + offsets.source);
        } else {
            elements[i].words[0] = __float_as_uint(params.fill_value);
        }
        targets[i] = params.target.data + offsets.target;
    }
#pragma unroll
    for (int i = 0; i < COPIES_PER_THREAD; i++)
        if (targets[i]) convert<From, To>(elements[i]).write(targets[i]);
}

__global__ void __launch_bounds__(HELPER_BLOCK_THREADS)
    copy_elements(const __grid_constant__ kernel_params argument) {
    const copy_params &params = argument.copy;
    const int64_t first =
        int64_t{blockIdx.x} * HELPER_BLOCK_THREADS * COPIES_PER_THREAD + threadIdx.x;
    wait_for_earlier_kernels();
    with_format(params.source.dtype, [&](auto from) {
        with_format(params.target.dtype, [&](auto to) {
            copy_own_elements<decltype(from), decltype(to)>(params, first);
        });
    });
}

} // namespace

const kernel rms_cuda_copy_elements[] = {{"copy_elements", copy_elements, HELPER_BLOCK_THREADS, {}},
                                         {}};
