/* Moves pixels between global memory and the panels of pixels/panel.h, which defines the words.
 *
 * threadIdx.x counts vectors of adjacent pixels, so neighbouring threads touch neighbouring
 * addresses. A thread keeps to its vector, and takes every blockDim.y-th channel of it. Those are
 * its *own* elements. It needs a barrier only to see the elements of other threads. */
#ifndef CUDA_KERNELS_PIXELS_PANEL_CUH
#define CUDA_KERNELS_PIXELS_PANEL_CUH

#include "kernels/pixels/panel.h"
#include "kernels/tile/fragment.cuh"

struct Panel {
    float *values;
    int pitch;

    DEVICE float *at(int channel, int pixel) const { return values + (channel * pitch + pixel); }

    /* These two move N adjacent pixels in one access. `pixel` is a multiple of N. */
    template <int N> DEVICE void read(int channel, int pixel, float (&target)[N]) const {
        const Vector<N> vector = *reinterpret_cast<const Vector<N> *>(at(channel, pixel));
        memcpy(target, vector.values, sizeof target);
    }
    template <int N> DEVICE void write(int channel, int pixel, const float (&source)[N]) const {
        Vector<N> vector;
        memcpy(vector.values, source, sizeof source);
        *reinterpret_cast<Vector<N> *>(at(channel, pixel)) = vector;
    }

  private:
    template <int N> struct alignas(N * sizeof(float)) Vector { float values[N]; };
};

/* Finds the parts of the block's shared memory. Forward lacks dz and the partial rows. */
struct PanelMemory {
    int channels, pixels;
    row_stats *stats;
    Panel x, dz;
    float *scale, *bias, *partial, *bias_partial;

    DEVICE PanelMemory(const norm_params &params, rms_direction direction, int vector_size)
        : channels(static_cast<int>(params.width)),
          pixels(static_cast<int>(blockDim.x) * vector_size) {
        const int pitch = panel_pitch(pixels);
        const int panel_floats = channels * pitch,
                  all_panels = panel_count(direction) * panel_floats;
        stats = reinterpret_cast<row_stats *>(shared_memory());
        x = {reinterpret_cast<float *>(stats + MAX_PANEL_PIXELS), pitch};
        dz = {x.values + panel_floats, pitch};
        scale = x.values + all_panels;
        bias = scale + channels;
        partial = bias + channels;
        bias_partial = partial + channels;
    }
};

/* A thread's vector of pixels in one operand. */
struct PixelPointer {
    ElementPointer first_channel;
    int32_t channel_stride; /* in elements */

    DEVICE char *at(int channel, int element_size) const {
        return first_channel.address + int64_t{channel} * channel_stride * element_size;
    }
};

/* A thread's own elements of the current panel. */
template <class Tiling> class OwnPixels {
  public:
    static constexpr int count = Tiling::vector_size;

    /* The panel starts at `first_row`, and the block's tile ends before `end_row`. A vector lies
     * either wholly before that end or wholly past it, and within one run of adjacent pixels. The
     * planner chooses vectors of 1 wherever that would not hold. */
    DEVICE OwnPixels(const norm_params &params, uint32_t first_row, uint32_t end_row)
        : channels(static_cast<int>(params.width)), position(params, first_row + first(), 0),
          is_in_tile(first_row + first() < end_row) {}

    /* The first of them, counted from the panel's start. */
    DEVICE static int first() { return static_cast<int>(threadIdx.x) * count; }

    /* These two move one channel of a panel. */
    DEVICE static void read(Panel panel, int channel, Values<Tiling> &values) {
        panel.read(channel, first(), values);
    }
    DEVICE static void write(Panel panel, int channel, const Values<Tiling> &values) {
        panel.write(channel, first(), values);
    }

    DEVICE PixelPointer in(const tensor_ref &operand) const {
        return {position.in<Tiling>(operand), operand.element_stride};
    }

    /* Past the tile's end, this does nothing. */
    template <class Action> DEVICE void for_each_channel(Action action) const {
        if (!is_in_tile) return;
#pragma unroll 1
        for (int channel = static_cast<int>(threadIdx.y); channel < channels; channel += step())
            action(channel);
    }

    /* Widens an operand into a panel, or else adds it to what the panel holds. Pixels past the
     * tile's end count as zeros, so that their sums, which nothing uses, read no stale memory. */
    DEVICE void load_into(Panel panel, const tensor_ref &operand, bool adds = false) const {
        const PixelPointer source = in(operand);
        with_format(operand.dtype, [&](auto format) {
#pragma unroll 1
            for (int channel = static_cast<int>(threadIdx.y); channel < channels;
                 channel += loads_in_flight * step())
                load_batch<decltype(format)>(panel, source, channel, adds);
        });
    }

    /* Stores what compute(channel, values) gives for each channel. If the call lacks that output,
     * the values are still computed. */
    template <class Compute>
    DEVICE void store_each(const tensor_ref &output, Compute compute) const {
        const PixelPointer target = in(output);
        with_format(output.dtype, [&](auto format) {
            using Format = decltype(format);
            for_each_channel([&](int channel) {
                Values<Tiling> values;
                compute(channel, values);
                const auto rounded = RawVector<Format, count>::nearest(values);
                if (output.data) rounded.write(target.at(channel, Format::size));
            });
        });
    }

    /* Loads one channel that no panel holds. */
    DEVICE static void load(PixelPointer source, int channel, Values<Tiling> &values) {
        const rms_dtype dtype = source.first_channel.dtype;
        load_values<Tiling>({source.at(channel, size_of(dtype)), dtype}, Columns{0, count}, values);
    }

  private:
    static constexpr int loads_in_flight = 8;

    int channels;
    Position position;
    bool is_in_tile;

    DEVICE static int step() { return static_cast<int>(blockDim.y); }

    template <class Format>
    DEVICE void load_batch(Panel panel, PixelPointer source, int first_channel, bool adds) const {
        RawVector<Format, count> loaded[loads_in_flight];
#pragma unroll
        for (int i = 0; i < loads_in_flight; i++) {
            const int channel = first_channel + i * step();
            if (is_in_tile && channel < channels) loaded[i].read(source.at(channel, Format::size));
        }
#pragma unroll
        for (int i = 0; i < loads_in_flight; i++) {
            const int channel = first_channel + i * step();
            if (channel >= channels) break;
            Values<Tiling> values, earlier;
#pragma unroll
            for (int j = 0; j < count; j++) values[j] = loaded[i][j];
            if (adds) {
                read(panel, channel, earlier);
                add_in_place(values, earlier);
            }
            write(panel, channel, values);
        }
    }
};

#endif
