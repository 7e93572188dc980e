/* How a thread's elements move between memory and f32 registers.
 *
 * Where a tiling leaves the dtype open, each function here branches on it once, the same way in
 * every thread, around all of a thread's accesses. So those accesses are in flight together. */
#ifndef CUDA_ELEMENTS_CUH
#define CUDA_ELEMENTS_CUH

#include "tiling.cuh"

template <rms_dtype Dtype> struct Format {
    static constexpr int size = Dtype == RMS_F32 ? 4 : 2;
    static constexpr rms_dtype dtype = Dtype;
};

/* Calls action(Format<dtype>{}). `Known` is that dtype, where the compiler can be told. */
template <rms_dtype Known = ANY_DTYPE, class Action>
DEVICE void with_format(rms_dtype dtype, Action action) {
    if constexpr (Known != ANY_DTYPE) {
        action(Format<Known>{});
    } else if (dtype == RMS_BF16) {
        action(Format<RMS_BF16>{});
    } else if (dtype == RMS_F16) {
        action(Format<RMS_F16>{});
    } else {
        action(Format<RMS_F32>{});
    }
}

/* The same, for an action that moves bits and so depends only on an element's size. */
template <rms_dtype Known, class Action> DEVICE void with_size(rms_dtype dtype, Action action) {
    if constexpr (Known != ANY_DTYPE) {
        action(Format<Known>{});
    } else if (dtype == RMS_F32) {
        action(Format<RMS_F32>{});
    } else {
        action(Format<RMS_BF16>{});
    }
}

enum class Memory { global, shared };

/* N adjacent elements, as they lie in memory. */
template <class F, int N> struct Bits {
    static constexpr int bytes = F::size * N;
    uint32_t words[(bytes + 3) / 4] = {};

    template <Memory From = Memory::global> DEVICE void read(const char *address) {
        if constexpr (bytes == 2) {
            words[0] = load_from<From, uint16_t>(address);
        } else if constexpr (bytes == 4) {
            words[0] = load_from<From, uint32_t>(address);
        } else if constexpr (bytes == 8) {
            const uint2 pair = load_from<From, uint2>(address);
            memcpy(words, &pair, sizeof pair);
        } else {
#pragma unroll
            for (int at = 0; at < bytes; at += VECTOR_BYTES) {
                const uint4 quad = load_from<From, uint4>(address + at);
                memcpy(&words[at / 4], &quad, sizeof quad);
            }
        }
    }

    DEVICE void write(char *address) const {
        if constexpr (bytes == 2) {
            store(address, static_cast<uint16_t>(words[0]));
        } else if constexpr (bytes == 4) {
            store(address, words[0]);
        } else if constexpr (bytes == 8) {
            store(address, uint2{words[0], words[1]});
        } else {
#pragma unroll
            for (int at = 0; at < bytes; at += VECTOR_BYTES) {
                const uint32_t *quad = &words[at / 4];
                store(address + at, uint4{quad[0], quad[1], quad[2], quad[3]});
            }
        }
    }

    DEVICE float operator[](int i) const {
        if constexpr (F::dtype == RMS_F32) {
            return __uint_as_float(words[i]);
        } else if constexpr (F::dtype == RMS_BF16) {
            return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000U : words[i / 2] << 16);
        } else {
            return i % 2 ? unpack_f16(words[i / 2]).y : unpack_f16(words[i / 2]).x;
        }
    }

    DEVICE static Bits nearest(const float *values) {
        Bits bits;
#pragma unroll
        for (int i = 0; i < (bytes + 3) / 4; i++) {
            if constexpr (F::dtype == RMS_F32) {
                bits.words[i] = __float_as_uint(values[i]);
            } else {
                const float low = values[2L * i], high = N > 1 ? values[2L * i + 1] : 0.0F;
                bits.words[i] = F::dtype == RMS_F16 ? pack_f16(low, high) : pack_bf16(low, high);
            }
        }
        return bits;
    }

  private:
    template <Memory From, class Word> DEVICE static Word load_from(const char *address) {
        return From == Memory::global ? load<Word>(address)
                                      : *reinterpret_cast<const Word *>(address);
    }
};

/* A thread's elements of one row, widened to f32. Those past the row's end are 0 when loaded. */
template <class T> using Values = float[T::elements];

/* A thread's elements of one row, as they lie in memory. A thread waits for a load only when it
 * widens the result, so it should load all of its operands before it widens any. */
template <class T> class Fragment {
  public:
    template <Memory From = Memory::global>
    DEVICE void load(ElementPointer source, Columns columns) {
        dtype = source.dtype;
        with_size<T::dtype>(dtype, [&](auto format) {
            using F = decltype(format);
#pragma unroll
            for (int run = 0; run < T::runs; run++) {
                Bits<F, T::run> bits;
                /* Shared memory holds zeros past the row's end. */
                if (From == Memory::shared || columns.has_run<T>(run))
                    bits.template read<From>(source.address + run * T::run_stride * F::size);
                memcpy(words[run], bits.words, sizeof bits.words);
            }
        });
    }

    DEVICE void store(ElementPointer target, Columns columns) const {
        with_size<T::dtype>(target.dtype, [&](auto format) {
            using F = decltype(format);
#pragma unroll
            for (int run = 0; run < T::runs; run++) {
                if (columns.has_run<T>(run))
                    bits_of<F>(run).write(target.address + run * T::run_stride * F::size);
            }
        });
    }

    DEVICE void widen(Values<T> &values) const {
        with_format<T::dtype>(dtype, [&](auto format) {
#pragma unroll
            for (int run = 0; run < T::runs; run++) {
                const auto bits = bits_of<decltype(format)>(run);
#pragma unroll
                for (int e = 0; e < T::run; e++) values[run * T::run + e] = bits[e];
            }
        });
    }

    /* Takes the nearest values in the dtype `to`. */
    DEVICE void round_from(const Values<T> &values, rms_dtype to) {
        dtype = to;
        with_format<T::dtype>(dtype, [&](auto format) {
#pragma unroll
            for (int run = 0; run < T::runs; run++) {
                const auto bits = Bits<decltype(format), T::run>::nearest(&values[run * T::run]);
                memcpy(words[run], bits.words, sizeof bits.words);
            }
        });
    }

    /* Keeps the compiler from saving the values that were widened so far, at twice the registers.
     */
    DEVICE void forget_widened() {
#pragma unroll
        for (int i = 0; i < T::elements; i++) make_opaque(words[i / T::run][i % T::run]);
    }

  private:
    rms_dtype dtype = RMS_F32;
    uint32_t words[T::runs][T::run] = {}; /* 16-bit elements fill half of each run's words */

    template <class F> DEVICE Bits<F, T::run> bits_of(int run) const {
        Bits<F, T::run> bits;
        memcpy(bits.words, words[run], sizeof bits.words);
        return bits;
    }
};

template <class T, Memory From = Memory::global>
DEVICE void load_values(ElementPointer source, Columns columns, Values<T> &values) {
    Fragment<T> fragment;
    fragment.template load<From>(source, columns);
    fragment.widen(values);
}

/* Rounds the values to the target's dtype and stores them. */
template <class T>
DEVICE void store_values(ElementPointer target, Columns columns, const Values<T> &values) {
    Fragment<T> fragment;
    fragment.round_from(values, target.dtype);
    fragment.store(target, columns);
}

/* Starts to bring the elements of this thread's segment into the L2 cache. */
template <class T> DEVICE void prefetch_segment(ElementPointer source, Columns columns) {
    constexpr int spacing = 16; /* at most 64 bytes */
    const int first = static_cast<int>(threadIdx.x % T::segment_threads) * (spacing - T::run);
#pragma unroll
    for (int i = 0; i < T::elements / spacing; i++) {
        const int column = first + i * spacing * T::segment_threads;
        if (column < columns.extent)
            prefetch(source.address + ptrdiff_t{column} * size_of(source.dtype));
    }
}

template <class F, int N> DEVICE void round_to(F, float (&values)[N]) {
#pragma unroll
    for (int i = 0; i < N; i += 2) {
        const auto bits = Bits<F, 2>::nearest(&values[i]);
        values[i] = bits[0];
        values[i + 1] = bits[1];
    }
}

template <int N> DEVICE void add_to(float (&values)[N], const float (&addends)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) values[i] += addends[i];
}

template <int N> DEVICE void multiply(float (&values)[N], const float (&factors)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) values[i] *= factors[i];
}

/* Without a weight it gives zeros, and the job's offset is 1. */
template <class T>
DEVICE Fragment<typename T::Weight> load_weight(const norm_job &job, Columns columns) {
    Fragment<typename T::Weight> weight;
    const ElementPointer source =
        RowColumn(job, 0, columns.first).in_only_row<typename T::Weight>(job.weight);
    weight.load(source, columns.only_if(job.weight.data));
    return weight;
}

/* The weight plus its offset. Past the row's end the offset is left out: it may be infinite, and dy
 * times the scale must be 0 there. */
template <class T> DEVICE void load_scale(const norm_job &job, Columns columns, Values<T> &scale) {
    load_weight<T>(job, columns).widen(scale);
#pragma unroll
    for (int i = 0; i < T::elements; i++)
        scale[i] += columns.has_run<T>(i / T::run) ? job.weight_offset : 0;
}

#endif
