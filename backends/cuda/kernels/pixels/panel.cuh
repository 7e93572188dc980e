/* Moves pixels between global memory and the panels of pixels/panel.h, which defines the words.
 *
 * threadIdx.x counts vectors of adjacent pixels, so neighbouring threads touch neighbouring
 * addresses. A thread keeps to its vector, and takes every blockDim.y-th channel of it. Those are
 * its *own* elements. It needs a barrier only to see the elements of other threads. */
#ifndef CUDA_KERNELS_PIXELS_PANEL_CUH
#define CUDA_KERNELS_PIXELS_PANEL_CUH

#include "kernels/pixels/panel.h"
#include "kernels/reduce/pairwise.cuh"
#include "kernels/tile/fragment.cuh"

template <int N> struct alignas(N * sizeof(float)) FloatVector { float values[N]; };

/* These two move N floats of shared memory in one access, whose address must be aligned for it. */
template <int N> DEVICE void read_floats(const float *source, float (&target)[N]) {
    const FloatVector<N> vector = *reinterpret_cast<const FloatVector<N> *>(source);
    memcpy(target, vector.values, sizeof target);
}
template <int N> DEVICE void write_floats(float *target, const float (&source)[N]) {
    FloatVector<N> vector;
    memcpy(vector.values, source, sizeof source);
    *reinterpret_cast<FloatVector<N> *>(target) = vector;
}

struct Panel {
    float *values;
    int pitch;

    /* These two move N adjacent pixels. `pixel` is a multiple of N. */
    template <int N> DEVICE void read(int channel, int pixel, float (&target)[N]) const {
        read_floats(values + (channel * pitch + pixel), target);
    }
    template <int N> DEVICE void write(int channel, int pixel, const float (&source)[N]) const {
        write_floats(values + (channel * pitch + pixel), source);
    }
};

/* Finds the parts of the block's shared memory. Forward lacks dz and the partial rows. */
struct PanelMemory {
    int channels, pixels;
    row_stats *stats; /* only of rescued pixels */
    float *rstd, *mean_g_xhat;
    Panel x, dz;
    float *scale, *bias;
    Two<float> *partials;

    DEVICE PanelMemory(const norm_params &params, rms_direction direction, int vector_size)
        : channels(static_cast<int>(params.width)),
          pixels(static_cast<int>(blockDim.x) * vector_size) {
        const int pitch = panel_pitch(pixels);
        const int panel_floats = channels * pitch,
                  all_panels = panel_count(direction) * panel_floats;
        stats = reinterpret_cast<row_stats *>(shared_memory());
        rstd = reinterpret_cast<float *>(stats + pixels);
        mean_g_xhat = rstd + pixels;
        x = {mean_g_xhat + pixels, pitch};
        dz = {x.values + panel_floats, pitch};
        scale = x.values + all_panels;
        bias = scale + channels;
        partials = reinterpret_cast<Two<float> *>(bias + channels);
    }
};

/* Walks through a thread's own channels of one operand. */
struct ChannelCursor {
    ElementPointer current;
    int64_t step_bytes;

    DEVICE ElementPointer next() {
        const ElementPointer taken = current;
        current.address += step_bytes;
        return taken;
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
          pixels_left(static_cast<int>(end_row - first_row)), is_in_tile(first() < pixels_left) {}

    /* The pixels of the whole panel that are in the tile. */
    DEVICE int panel_pixels() const {
        const int most = static_cast<int>(blockDim.x) * count;
        return pixels_left < most ? pixels_left : most;
    }

    /* The thread's first pixel, counted from the panel's start. */
    DEVICE static int first() { return static_cast<int>(threadIdx.x) * count; }

    /* These two move one channel of a panel. */
    DEVICE static void read(Panel panel, int channel, Values<Tiling> &values) {
        panel.read(channel, first(), values);
    }
    DEVICE static void write(Panel panel, int channel, const Values<Tiling> &values) {
        panel.write(channel, first(), values);
    }

    DEVICE ChannelCursor in(const tensor_ref &operand) const {
        const ElementPointer first_channel = position.in<Tiling>(operand);
        const int64_t channel_bytes = int64_t{operand.element_stride} * size_of(operand.dtype);
        return {{first_channel.address + threadIdx.y * channel_bytes, operand.dtype},
                blockDim.y * channel_bytes};
    }

    /* Past the tile's end, this does nothing. */
    template <class Action> DEVICE void for_each_channel(Action action) const {
        if (!is_in_tile) return;
#pragma unroll 1
        for (int channel = static_cast<int>(threadIdx.y); channel < channels; channel += step())
            action(channel);
    }

    /* Starts to bring the thread's elements of an operand into the L2 cache. */
    DEVICE void prefetch_from(const tensor_ref &operand) const {
        /* In a channels-first operand, one thread's prefetch brings its neighbours' pixels too. */
        constexpr int sector_pixels = 8;
        if (first() % sector_pixels != 0) return;
        ChannelCursor source = in(operand);
        for_each_channel([&](int) { prefetch(source.next().address); });
    }

    /* Widens an operand into a panel, or else adds it to what the panel holds. Pixels past the
     * tile's end count as zeros, so that their sums, which nothing uses, read no stale memory. */
    DEVICE void load_into(Panel panel, const tensor_ref &operand, bool adds = false) const {
        ChannelCursor source = in(operand);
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
        ChannelCursor target = in(output);
        const bool is_wanted = output.data;
        with_format(output.dtype, [&](auto format) {
            for_each_channel([&](int channel) {
                Values<Tiling> values;
                compute(channel, values);
                const auto rounded = RawVector<decltype(format), count>::nearest(values);
                char *address = target.next().address;
                if (is_wanted) rounded.write(address);
            });
        });
    }

  private:
    static constexpr int loads_in_flight = 6; /* which suits 96, 192 and 384 channels */

    int channels;
    Position position;
    int pixels_left; /* from the panel's start to the tile's end */
    bool is_in_tile;

    DEVICE static int step() { return static_cast<int>(blockDim.y); }

    template <class Format>
    DEVICE void load_batch(Panel panel, ChannelCursor &source, int first_channel, bool adds) const {
        RawVector<Format, count> loaded[loads_in_flight];
#pragma unroll
        for (int i = 0; i < loads_in_flight; i++) {
            const char *address = source.next().address;
            if (is_in_tile && first_channel + i * step() < channels) loaded[i].read(address);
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
