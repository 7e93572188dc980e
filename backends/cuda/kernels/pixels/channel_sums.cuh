/* dweight and dbias for channels-first operands. pixels/panel.h and kernels/sizes.h define the
 * words.
 *
 * A partial row adds its pixels one after another. So here a thread takes one channel, and walks
 * along the panels of x_hat and dz. A tile then adds its partial rows pairwise. */
#ifndef CUDA_KERNELS_PIXELS_CHANNEL_SUMS_CUH
#define CUDA_KERNELS_PIXELS_CHANNEL_SUMS_CUH

#include "kernels/pixels/panel.cuh"

/* One channel's two sums over a tile, dweight's first. Between panels they rest in shared memory.
 *
 * As in streaming_pairwise_sum, a finished subtree waits for its sibling. Level 0 holds the current
 * row block, and level k + 1 a subtree of 2^k row blocks. */
class ChannelSums {
  public:
    DEVICE ChannelSums(const norm_params &norm, const PanelMemory &panels, int own_channel)
        : params(norm), memory(panels), channel(own_channel) {}

    DEVICE void clear() const { level(0) = {}; }

    /* Adds the pixels of a panel. `done` rows of the tile came before them. */
    DEVICE void add_panel(uint32_t done, int pixels) const {
        Two<float> sums = level(0);
        uint32_t row_block = latest_row_block(done);
        auto left_in_block = static_cast<int>((row_block + 1) * params.row_block_rows - done);
#pragma unroll 1
        for (int pixel = 0; pixel < pixels;) {
            if (left_in_block == 0) {
                push(row_block++, sums);
                sums = {};
                left_in_block = static_cast<int>(params.row_block_rows);
            }
            const bool takes_vector = pixel % PIXEL_VECTOR == 0 && left_in_block >= PIXEL_VECTOR &&
                                      pixel + PIXEL_VECTOR <= pixels;
            const int added = takes_vector ? add<PIXEL_VECTOR>(pixel, sums) : add<1>(pixel, sums);
            pixel += added;
            left_in_block -= added;
        }
        level(0) = sums;
    }

    /* Stores the sums of a tile of so many rows, as its partial rows. */
    DEVICE void store_total(uint32_t rows) const {
        Two<float> total = level(0);
        const uint32_t finished = latest_row_block(rows);
        for (int k = 0; finished >> k; k++) {
            if (finished >> k & 1) total = level(k + 1) + total;
        }
        const int64_t place = int64_t{blockIdx.x} * params.width + channel;
        if (params.partials) store(params.partials + place, total.first);
        if (params.bias_partials) store(params.bias_partials + place, total.second);
    }

  private:
    const norm_params &params;
    const PanelMemory &memory;
    int channel;

    DEVICE Two<float> &level(int k) const { return memory.partials[k * memory.channels + channel]; }

    /* Adds N pixels, from this one on, and returns N. */
    template <int N> DEVICE int add(int pixel, Two<float> &sums) const {
        float x_hat[N], dz[N];
        memory.x.read(channel, pixel, x_hat);
        memory.dz.read(channel, pixel, dz);
#pragma unroll
        for (int i = 0; i < N; i++)
            sums = {fmaf(dz[i] * params.factor, x_hat[i], sums.first), sums.second + dz[i]};
        return N;
    }

    /* A row block stays at level 0 until the next one starts. So a tile's last one is never pushed,
     * which saves a level. */
    DEVICE uint32_t latest_row_block(uint32_t rows) const {
        return rows > 0 ? (rows - 1) / params.row_block_rows : 0;
    }

    DEVICE void push(uint32_t row_block, Two<float> sums) const {
        int k = 0;
        for (; row_block >> k & 1; k++) sums = level(k + 1) + sums;
        level(k + 1) = sums;
    }
};

#endif
