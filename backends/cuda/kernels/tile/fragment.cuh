/* A thread's elements of one row, and how they move between memory and f32 registers.
 *
 * Where a tiling leaves the dtype open, each function here branches on it once, the same way in
 * every thread, around all of a thread's accesses. So those accesses are in flight together. */
#ifndef CUDA_KERNELS_TILE_FRAGMENT_CUH
#define CUDA_KERNELS_TILE_FRAGMENT_CUH

#include "kernels/tile/formats.cuh"
#include "kernels/tile/tiling.cuh"

/* The elements, widened to f32. Those past the row's end are 0 when loaded. */
template <class Tiling> using Values = float[Tiling::elements];

template <int N> DEVICE void fill(float (&values)[N], float with) {
#pragma unroll
    for (float &value : values) value = with;
}

template <int N> DEVICE void add_in_place(float (&values)[N], const float (&addends)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) values[i] += addends[i];
}

template <int N> DEVICE void multiply(float (&values)[N], const float (&factors)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) values[i] *= factors[i];
}

template <int N> DEVICE void multiply(float (&values)[N], float factor) {
#pragma unroll
    for (float &value : values) value *= factor;
}

/* The elements, as they lie in memory. A thread waits for a load only when it widens the result, so
 * it should load all of its operands before it widens any. */
template <class Tiling> class Fragment {
  public:
    template <Memory From = Memory::global>
    DEVICE void load(ElementPointer source, Columns columns) {
        dtype = source.dtype;
        with_size<Tiling::dtype>(dtype, [&](auto format) {
            using Format = decltype(format);
#pragma unroll
            for (int v = 0; v < Tiling::vectors; v++) {
                Vector<Format> vector;
                /* Shared memory holds zeros past the row's end, so it needs no bounds check. */
                if (From == Memory::shared || columns.has_vector<Tiling>(v))
                    vector.template read<From>(source.address + offset_of<Format>(v));
                memcpy(words[v], vector.words, sizeof vector.words);
            }
        });
    }

    /* The target must have the fragment's dtype. */
    DEVICE void store(ElementPointer target, Columns columns) const {
        with_size<Tiling::dtype>(target.dtype, [&](auto format) {
            using Format = decltype(format);
#pragma unroll
            for (int v = 0; v < Tiling::vectors; v++) {
                if (columns.has_vector<Tiling>(v))
                    vector_at<Format>(v).write(target.address + offset_of<Format>(v));
            }
        });
    }

    DEVICE void widen(Values<Tiling> &values) const {
        with_format<Tiling::dtype>(dtype, [&](auto format) {
#pragma unroll
            for (int v = 0; v < Tiling::vectors; v++) {
                const auto vector = vector_at<decltype(format)>(v);
#pragma unroll
                for (int i = 0; i < vector_size; i++) values[v * vector_size + i] = vector[i];
            }
        });
    }

    /* Takes the nearest values in the dtype `to`. */
    DEVICE void round_from(const Values<Tiling> &values, rms_dtype to) {
        dtype = to;
        with_format<Tiling::dtype>(dtype, [&](auto format) {
#pragma unroll
            for (int v = 0; v < Tiling::vectors; v++) {
                const auto vector = Vector<decltype(format)>::nearest(&values[v * vector_size]);
                memcpy(words[v], vector.words, sizeof vector.words);
            }
        });
    }

    /* Makes the compiler widen the elements again the next time. It would otherwise keep the
     * widened values, which take twice the registers. */
    DEVICE void forget_widened() {
#pragma unroll
        for (int i = 0; i < Tiling::elements; i++)
            make_opaque(words[i / vector_size][i % vector_size]);
    }

  private:
    static constexpr int vector_size = Tiling::vector_size;
    template <class Format> using Vector = RawVector<Format, vector_size>;

    rms_dtype dtype = RMS_F32;
    /* 16-bit elements fill only the first half of each vector's words. */
    uint32_t words[Tiling::vectors][vector_size] = {};

    /* The bytes from the thread's first vector to vector v. */
    template <class Format> DEVICE static int offset_of(int v) {
        return v * Tiling::vector_stride * Format::size;
    }

    template <class Format> DEVICE Vector<Format> vector_at(int v) const {
        Vector<Format> vector;
        memcpy(vector.words, words[v], sizeof vector.words);
        return vector;
    }
};

template <class Tiling, Memory From = Memory::global>
DEVICE void load_values(ElementPointer source, Columns columns, Values<Tiling> &values) {
    Fragment<Tiling> fragment;
    fragment.template load<From>(source, columns);
    fragment.widen(values);
}

/* Rounds the values to the target's dtype and stores them. */
template <class Tiling>
DEVICE void store_values(ElementPointer target, Columns columns, const Values<Tiling> &values) {
    Fragment<Tiling> fragment;
    fragment.round_from(values, target.dtype);
    fragment.store(target, columns);
}

/* The threads of a segment call this together, each with its own first element. Between them they
 * touch every cache line of the segment, which starts it on its way into the L2 cache. */
template <class Tiling> DEVICE void prefetch_segment(ElementPointer source, Columns columns) {
    constexpr int spacing = 16; /* in elements, and so at most 64 bytes */
    /* Thread t starts at column t * vector_size of the segment, and its first prefetch is to be at
     * column t * spacing. This is the distance between those. */
    const int first =
        static_cast<int>(threadIdx.x % Tiling::segment_threads) * (spacing - Tiling::vector_size);
#pragma unroll
    for (int i = 0; i < Tiling::elements / spacing; i++) {
        const int column = first + i * spacing * Tiling::segment_threads;
        if (column < columns.remaining)
            prefetch(source.address + ptrdiff_t{column} * size_of(source.dtype));
    }
}

#endif
