/* The dtypes that the kernels know, and how adjacent elements of each are loaded, widened to f32,
 * rounded and stored. The rest of the kernels' code handles every dtype through this file. */
#ifndef CUDA_KERNELS_TILE_FORMATS_CUH
#define CUDA_KERNELS_TILE_FORMATS_CUH

#include <hardware.cuh>

#include "kernels/lists.h"

/* A kernel cannot afford a branch for "none of these", so the last case of each choice below takes
 * whatever is left. These assertions keep that safe when the library gains a dtype. f64 never
 * reaches a kernel, since the device does not declare it. */
#define ASSERT_DTYPE_IS_KNOWN(dtype, name, ...)                                                    \
    static_assert((dtype) == RMS_F32 || (dtype) == RMS_BF16 || (dtype) == RMS_F16 ||               \
                      (dtype) == RMS_F64,                                                          \
                  "add " name " to this file, or list it here and leave its feature undeclared");
RMS_DTYPES(ASSERT_DTYPE_IS_KNOWN)
#undef ASSERT_DTYPE_IS_KNOWN

DEVICE int size_of(rms_dtype dtype) { return dtype == RMS_F32 ? 4 : 2; }

/* A dtype as a C++ type, so that a generic lambda can take it. */
template <rms_dtype Dtype> struct StaticFormat {
    static constexpr int size = Dtype == RMS_F32 ? 4 : 2;
    static constexpr rms_dtype dtype = Dtype;
};

/* Calls action(StaticFormat<dtype>{}). If the dtype is `Known` when compiling, there is no branch.
 * RMS_DTYPE_NONE counts as f32, so that rounding to it changes nothing. */
template <rms_dtype Known = ANY_DTYPE, class Action>
DEVICE void with_format(rms_dtype dtype, Action action) {
    if constexpr (Known != ANY_DTYPE) {
        action(StaticFormat<Known>{});
    } else if (dtype == RMS_BF16) {
        action(StaticFormat<RMS_BF16>{});
    } else if (dtype == RMS_F16) {
        action(StaticFormat<RMS_F16>{});
    } else {
        action(StaticFormat<RMS_F32>{});
    }
}

/* The same, for an action that only moves bits. One format then serves both 16-bit dtypes. */
template <rms_dtype Known, class Action> DEVICE void with_size(rms_dtype dtype, Action action) {
    if constexpr (Known != ANY_DTYPE) {
        action(StaticFormat<Known>{});
    } else if (dtype == RMS_F32) {
        action(StaticFormat<RMS_F32>{});
    } else {
        action(StaticFormat<RMS_BF16>{});
    }
}

enum class Memory { global, shared };

/* N adjacent elements, as they lie in memory. Two 16-bit elements share a word, the first in its
 * low half. An address must be a multiple of the vector's size, or of VECTOR_BYTES. */
template <class Format, int N> struct RawVector {
    static constexpr int bytes = Format::size * N, word_count = (bytes + 3) / 4;
    uint32_t words[word_count] = {};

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

    /* Element i, widened to f32. A bf16 is the upper half of the f32 with the same value. */
    DEVICE float operator[](int i) const {
        if constexpr (Format::dtype == RMS_F32) {
            return __uint_as_float(words[i]);
        } else if constexpr (Format::dtype == RMS_BF16) {
            return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000U : words[i / 2] << 16);
        } else {
            return i % 2 ? unpack_f16(words[i / 2]).y : unpack_f16(words[i / 2]).x;
        }
    }

    /* Rounds N values to nearest even. */
    DEVICE static RawVector nearest(const float *values) {
        RawVector vector;
#pragma unroll
        for (int i = 0; i < word_count; i++) {
            if constexpr (Format::dtype == RMS_F32) {
                vector.words[i] = __float_as_uint(values[i]);
            } else {
                const float low = values[2L * i], high = N > 1 ? values[2L * i + 1] : 0.0F;
                vector.words[i] =
                    Format::dtype == RMS_F16 ? pack_f16(low, high) : pack_bf16(low, high);
            }
        }
        return vector;
    }

  private:
    template <Memory From, class Word> DEVICE static Word load_from(const char *address) {
        return From == Memory::global ? load<Word>(address)
                                      : *reinterpret_cast<const Word *>(address);
    }
};

/* Replaces each value with the nearest one that the format has. */
template <class Format, int N> DEVICE void round_to(Format, float (&values)[N]) {
    constexpr int at_once = N > 1 ? 2 : 1;
#pragma unroll
    for (int i = 0; i < N; i += at_once) {
        const auto rounded = RawVector<Format, at_once>::nearest(&values[i]);
#pragma unroll
        for (int j = 0; j < at_once; j++) values[i + j] = rounded[j];
    }
}

#endif
