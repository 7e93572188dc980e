/* Which elements a thread holds, and how they move between memory and f32 registers.
 *
 * A dtype is data. Each function here branches on it once, the same way in every thread, around all
 * of a thread's accesses, so that those are in flight together. */
#ifndef CUDA_ELEMENTS_CUH
#define CUDA_ELEMENTS_CUH

#include <hardware.cuh>

#include "job.h"

/* Eight threads take turns at runs of `Run` elements, so their accesses adjoin. A thread ends up
 * with 8 of its segment's 64 lanes: its element 8k + e is link k of the chain of its lane e.
 * A `Dtype` is that of every operand but the weight. */
template <int Run, int Count, rms_dtype Dtype, bool Gated = false> struct Tiling {
    static constexpr rms_dtype dtype = Dtype;
    static constexpr int run = Run, count = Count, runs = Count / Run, step = OCTET * Run;
    static constexpr bool narrow = Count < SHARE, gated = Gated;

    DEVICE static rms_dtype dtype_of(const view &operand) {
        return Dtype != RMS_DTYPE_NONE ? Dtype : operand.dtype;
    }
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the name of a type */
#define DECLARE_TILING(name, ...) using name = Tiling<__VA_ARGS__>;
TILINGS(DECLARE_TILING)

template <rms_dtype Dtype> struct Format {
    static constexpr int size = Dtype == RMS_F32 ? 4 : 2;
    static constexpr rms_dtype dtype = Dtype;
};

DEVICE int size_of(rms_dtype dtype) { return dtype == RMS_F32 ? 4 : 2; }

template <class Action> DEVICE void with_format(rms_dtype dtype, Action action) {
    if (dtype == RMS_BF16) {
        action(Format<RMS_BF16>{});
    } else if (dtype == RMS_F16) {
        action(Format<RMS_F16>{});
    } else {
        action(Format<RMS_F32>{});
    }
}

/* N adjacent elements, as they lie in memory. */
template <class F, int N> struct Bits {
    static constexpr int bytes = F::size * N;
    uint32_t words[(bytes + 3) / 4] = {};

    DEVICE void set_quad(int index, uint4 quad) { memcpy(&words[4L * index], &quad, sizeof quad); }

    DEVICE void read(const char *address) {
        if constexpr (bytes == 2) {
            words[0] = load<uint16_t>(address);
        } else if constexpr (bytes == 4) {
            words[0] = load<uint32_t>(address);
        } else if constexpr (bytes == 8) {
            const uint2 pair = load<uint2>(address);
            memcpy(words, &pair, sizeof pair);
        } else {
            for (int at = 0; at < bytes; at += 16) set_quad(at / 16, load<uint4>(address + at));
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
            for (int at = 0; at < bytes; at += 16) {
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
};

/* A thread's columns: where its first run starts, and how far the row goes on from there. */
template <class L> struct Columns {
    int64_t first;
    int extent;

    /* In 32 bits, which saves registers where they are scarce. */
    DEVICE static Columns of(uint32_t member, uint32_t slice_start, int32_t width) {
        const uint32_t first = slice_start + member / OCTET * SEGMENT + member % OCTET * L::run;
        return {first, width - static_cast<int>(first)};
    }

    /* The 8 elements that are link k of their chains. */
    DEVICE Columns<Tiling<L::run, 8, L::dtype>> link(int k) const {
        const int skipped = k * 8 * OCTET;
        return {first + skipped, extent - skipped};
    }

    DEVICE bool has(int run) const { return run * L::step < extent; }
};

/* Columns count from the start of the block's group. Adding it at each use holds no register. */
DEVICE uint32_t group_start(const norm_job &job) {
    return blockIdx.z * static_cast<uint32_t>(job.width);
}

/* The address of a thread's first element in one row of an operand. */
struct Cursor {
    char *address;
    rms_dtype dtype;
};

class Row {
  public:
    DEVICE Row(const norm_job &job, uint32_t row, int64_t first)
        : inner(row), column(group_start(job) + first) {
        if (job.outer[2] == job.rows) return;
        const uint32_t planes = row / job.outer[2];
        inner = row % job.outer[2];
        middle = planes % job.outer[1];
        outermost = planes / job.outer[1];
    }

    template <class L> DEVICE Cursor in(const view &operand) const {
        const rms_dtype dtype = L::dtype_of(operand);
        const int64_t offset = outermost * operand.strides[0] + middle * operand.strides[1] +
                               inner * operand.strides[2] + column * size_of(dtype);
        return {operand.data + offset, dtype};
    }

  private:
    uint32_t outermost = 0, middle = 0, inner;
    int64_t column;
};

DEVICE Cursor weight_at(const norm_job &job, int64_t column) {
    return {job.weight.data + (group_start(job) + column) * size_of(job.weight.dtype),
            job.weight.dtype};
}

template <class L, class Action> DEVICE void with_row_format(rms_dtype dtype, Action action) {
    if constexpr (L::dtype != RMS_DTYPE_NONE) {
        action(Format<L::dtype>{});
    } else {
        with_format(dtype, action);
    }
}

/* Calls take(i, value) for each of a thread's elements, with 0 past the row's end. */
template <class F, class L, class Take>
DEVICE void read_as(const char *address, Columns<L> columns, Take take) {
#pragma unroll
    for (int run = 0; run < L::runs; run++) {
        Bits<F, L::run> bits;
        if (columns.has(run)) bits.read(address + run * L::step * F::size);
#pragma unroll
        for (int e = 0; e < L::run; e++) take(run * L::run + e, bits[e]);
    }
}

template <class L, class Take> DEVICE void read_row(Cursor source, Columns<L> columns, Take take) {
    with_row_format<L>(source.dtype, [&](auto format) {
        read_as<decltype(format)>(source.address, columns, take);
    });
}

/* 0 past the row's end, so that g is 0 there whatever the offset. */
template <class L>
DEVICE void load_scale(const norm_job &job, Columns<L> columns, float (&scale)[L::count]) {
#pragma unroll
    for (int i = 0; i < L::count; i++) scale[i] = 1;
    if (!job.weight.data) return;
    const Cursor weight = weight_at(job, columns.first);
    with_format(weight.dtype, [&](auto format) {
        read_as<decltype(format)>(weight.address, columns, [&](int i, float value) {
            scale[i] = value + (columns.has(i / L::run) ? job.weight_offset : 0);
        });
    });
}

/* An octet asks for every 16th element of its segment, which is at least one in each 64 bytes. */
template <class L> DEVICE void prefetch_row(Cursor source, Columns<L> columns) {
    const int first = static_cast<int>(threadIdx.x % OCTET) * (16 - L::run);
#pragma unroll
    for (int i = 0; i < L::count / 16; i++) {
        const int ahead = first + i * 16 * OCTET;
        if (ahead < columns.extent)
            prefetch(source.address + ptrdiff_t{ahead} * size_of(source.dtype));
    }
}

/* Stores N of a thread's elements, from its element `first` on, and leaves them as stored. */
template <class F, int N, class L>
DEVICE void write_as(char *address, Columns<L> columns, float (&values)[N], int first = 0) {
#pragma unroll
    for (int i = 0; i < N; i += L::run) {
        const int run = (first + i) / L::run;
        const auto bits = Bits<F, L::run>::nearest(&values[i]);
        if (columns.has(run)) bits.write(address + run * L::step * F::size);
#pragma unroll
        for (int e = 0; e < L::run; e++) values[i + e] = bits[e];
    }
}

template <int N, class L>
DEVICE void write_row(Cursor target, Columns<L> columns, float (&values)[N], int first = 0) {
    with_row_format<L>(target.dtype, [&](auto format) {
        write_as<decltype(format)>(target.address, columns, values, first);
    });
}

template <class F, int N> DEVICE void round_to(F, float (&values)[N]) {
#pragma unroll
    for (int i = 0; i < N; i += 2) {
        const auto bits = Bits<F, 2>::nearest(&values[i]);
        values[i] = bits[0];
        values[i + 1] = bits[1];
    }
}

#endif
