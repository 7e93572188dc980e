/* The strided copy that converts dtypes. Between equal dtypes it keeps every bit. It also fills. */
#include "elements.cuh"

namespace {

struct Offsets {
    int64_t source = 0, target = 0;

    DEVICE Offsets(const copy_job &job, int64_t index) {
        for (int axis = job.rank - 1; axis >= 0; axis--) {
            const int64_t rest = axis > 0 ? index / job.shape[axis] : 0;
            source += (index - rest * job.shape[axis]) * job.source.strides[axis];
            target += (index - rest * job.shape[axis]) * job.target.strides[axis];
            index = rest;
        }
    }
};

template <class From, class To> DEVICE Bits<To, 1> convert(Bits<From, 1> bits) {
    if constexpr (From::dtype == To::dtype) {
        return bits;
    } else {
        const float value = bits[0];
        return Bits<To, 1>::nearest(&value);
    }
}

/* All of a thread's loads come before its first store, so that they travel together. */
template <class From, class To> DEVICE void copy_some(const copy_job &job, int64_t first) {
    Bits<From, 1> bits[COPIES_PER_THREAD];
    char *targets[COPIES_PER_THREAD] = {};
#pragma unroll
    for (int i = 0; i < COPIES_PER_THREAD; i++) {
        const int64_t index = first + int64_t{i} * HELPER_THREADS;
        if (index >= job.count) break;
        const Offsets offsets(job, index);
        if (job.source.data) {
            bits[i].read(job.source.data + offsets.source);
        } else {
            bits[i].words[0] = __float_as_uint(job.value);
        }
        targets[i] = job.target.data + offsets.target;
    }
#pragma unroll
    for (int i = 0; i < COPIES_PER_THREAD; i++)
        if (targets[i]) convert<From, To>(bits[i]).write(targets[i]);
}

__global__ void __launch_bounds__(HELPER_THREADS)
    copy_elements(const __grid_constant__ kernel_job launch) {
    const copy_job &job = launch.copy;
    const int64_t first = int64_t{blockIdx.x} * HELPER_THREADS * COPIES_PER_THREAD + threadIdx.x;
    wait_for_earlier_kernels();
    with_format(job.source.dtype, [&](auto from) {
        with_format(job.target.dtype,
                    [&](auto to) { copy_some<decltype(from), decltype(to)>(job, first); });
    });
}

} // namespace

const kernel rms_cuda_copy_elements[] = {{"copy_elements", copy_elements, HELPER_THREADS, {}}, {}};
