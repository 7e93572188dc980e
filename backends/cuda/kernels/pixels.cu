/* The kernels for channels-first operands, in both directions. pixels/panel.h and kernels/sizes.h
 * define the words.
 *
 * A block loads a panel into shared memory, takes its pixels' stats there, and stores the outputs.
 * So it reads each input once. Several blocks share a multiprocessor, so that some load while
 * others compute. Each step is a plain loop, and dtypes matter only where it touches global memory.
 *
 * An output may lie over an input. That is safe because an element of global memory belongs to one
 * thread, which has read all inputs there before it stores. */
#include "kernels/operands/epilogue.cuh"
#include "kernels/operands/prologue.cuh"
#include "kernels/operands/weight.cuh"
#include "kernels/pixels/channel_sums.cuh"
#include "kernels/pixels/pixel_stats.cuh"

namespace {

/* The rows that this block takes. In backward they are whole row blocks. */
struct PixelTile : TileInSample {
    uint32_t first_row, end_row;

    DEVICE explicit PixelTile(const norm_params &params)
        : TileInSample(params.samples, blockIdx.x) {
        const uint32_t before = index * params.tile_rows, rest = params.samples.rows - before;
        first_row = sample_start + before;
        end_row = first_row + (rest < params.tile_rows ? rest : params.tile_rows);
    }
};

/* Deals the channels to the block's threads, the same way each time. */
template <class Action> DEVICE void share_channels(const PanelMemory &memory, Action action) {
#pragma unroll 1
    for (auto channel = static_cast<int>(thread_in_block()); channel < memory.channels;
         channel += HELPER_BLOCK_THREADS)
        action(channel);
}

DEVICE void load_scale_and_bias(const norm_params &params, const PanelMemory &memory,
                                uint32_t sample_row) {
    using OneElement = StaticTiling<1, 1, 1, ANY_DTYPE, ANY_DTYPE, MODULATED | OUTER_AXES>;
    share_channels(memory, [&](int channel) {
        const Columns column = {channel, 1};
        const auto stored_bias =
            load_broadcast<OneElement>(params, params.bias, sample_row, column);
        float scale[1], bias[1];
        load_scale<OneElement>(params, sample_row, column, scale);
        stored_bias.widen(bias);
        memory.scale[channel] = scale[0];
        memory.bias[channel] = bias[0];
    });
}

/* One channel's scale and bias, which all of a thread's pixels share. */
struct ChannelAffine {
    const PanelMemory &memory;
    int channel;

    template <int N> DEVICE void get_scale(float (&scale)[N]) const {
        fill(scale, memory.scale[channel]);
    }
    template <int N> DEVICE void get_bias(float (&bias)[N]) const {
        fill(bias, memory.bias[channel]);
    }
};

/* --- Forward --- */

template <class Tiling>
DEVICE void add_residual(const norm_params &params, const PanelMemory &memory,
                         const OwnPixels<Tiling> &own) {
    own.load_into(memory.x, params.residual, /*adds=*/true);
    own.store_each(params.sum, [&](int channel, Values<Tiling> &sum) {
        own.read(memory.x, channel, sum);
        round_unless_exact<ANY_DTYPE>(params, sum);
        own.write(memory.x, channel, sum);
    });
}

/* A tile is one panel. */
template <class Tiling>
__global__ void __launch_bounds__(HELPER_BLOCK_THREADS, 4)
    forward_pixels(const __grid_constant__ kernel_params argument) {
    const norm_params &params = argument.norm;
    const PanelMemory memory(params, RMS_FORWARD, Tiling::vector_size);
    const PixelTile tile(params);
    const OwnPixels<Tiling> own(params, tile.first_row, tile.end_row);
    wait_for_earlier_kernels();
    own.load_into(memory.x, params.x);
    if (params.residual.data) add_residual(params, memory, own);
    load_scale_and_bias(params, memory, tile.sample_start);

    const auto stats = take_stats<Tiling, RMS_FORWARD>(params, memory, own);
    with_format(params.early_rounding, [&](auto early_format) {
        own.store_each(params.y, [&](int channel, Values<Tiling> &y) {
            own.read(memory.x, channel, y);
            stats.normalize(y);
            apply_epilogue(params, early_format, ChannelAffine{memory, channel}, y);
        });
    });
}

/* --- Backward --- */

/* Turns the second panel from dy into dz. */
template <class Tiling>
DEVICE void undo_activation(const norm_params &params, const PanelMemory &memory,
                            const OwnPixels<Tiling> &own) {
    const auto stats = take_stats<Tiling, RMS_FORWARD>(params, memory, own);
    own.for_each_channel([&](int channel) {
        Values<Tiling> x_hat, dz, scale, bias;
        own.read(memory.x, channel, x_hat);
        own.read(memory.dz, channel, dz);
        fill(scale, memory.scale[channel]);
        fill(bias, memory.bias[channel]);
        stats.normalize(x_hat);
        differentiate_activation(params, x_hat, scale, bias, dz);
        own.write(memory.dz, channel, dz);
    });
}

/* Stores dx = (g - x_hat * mean_g_xhat) * rstd + dsum, and turns the first panel into x_hat. */
template <class Tiling>
DEVICE void differentiate_norm(const norm_params &params, const PanelMemory &memory,
                               const OwnPixels<Tiling> &own) {
    const auto stats = take_stats<Tiling, RMS_BACKWARD>(params, memory, own);
    ChannelCursor dsum_source = own.in(params.dsum);
    own.store_each(params.dx, [&](int channel, Values<Tiling> &dx) {
        Values<Tiling> x, g, dsum;
        own.read(memory.x, channel, x);
        own.read(memory.dz, channel, g);
        multiply(g, params.factor);
        multiply(g, memory.scale[channel]);
        fill(dsum, -0.0F); /* an fma with this is just the product, even the sign of a zero */
        if (params.dsum.data)
            load_values<Tiling>(dsum_source.next(), Columns{0, Tiling::vector_size}, dsum);
        stats.for_each_pixel([&](int i, auto rstd, auto mean_g_xhat) {
            using Real = decltype(rstd);
            const Real x_hat = x[i] * rstd;
            const Real projected_g = fma(-x_hat, mean_g_xhat, Real{g[i]});
            dx[i] = static_cast<float>(fma(projected_g, rstd, Real{dsum[i]}));
            x[i] = static_cast<float>(x_hat);
        });
        own.write(memory.x, channel, x);
    });
}

/* Leaves a partial row for each tile, which add_partials adds up. */
template <class Tiling>
__global__ void __launch_bounds__(HELPER_BLOCK_THREADS, 3)
    backward_pixels(const __grid_constant__ kernel_params argument) {
    const norm_params &params = argument.norm;
    const PanelMemory memory(params, RMS_BACKWARD, Tiling::vector_size);
    const PixelTile tile(params);
    const auto for_each_sum = [&](auto action) {
        if (!params.partials && !params.bias_partials) return;
        share_channels(memory, [&](int channel) { action(ChannelSums(params, memory, channel)); });
    };
    wait_for_earlier_kernels();
    load_scale_and_bias(params, memory, tile.sample_start);
    for_each_sum([](ChannelSums sums) { sums.clear(); });
#pragma unroll 1
    for (uint32_t row = tile.first_row; row < tile.end_row; row += memory.pixels) {
        const OwnPixels<Tiling> own(params, row, tile.end_row);
        own.load_into(memory.x, params.x);
        own.load_into(memory.dz, params.dy);
        /* Few of these blocks share a multiprocessor, so each keeps memory busy by itself. */
        const OwnPixels<Tiling> next(params, row + memory.pixels, tile.end_row);
        next.prefetch_from(params.x);
        next.prefetch_from(params.dy);
        if (params.activation) undo_activation(params, memory, own);
        differentiate_norm(params, memory, own);
        sync_block();
        for_each_sum(
            [&](ChannelSums sums) { sums.add_panel(row - tile.first_row, own.panel_pixels()); });
        sync_block(); /* the next panel replaces this one */
    }
    for_each_sum([&](ChannelSums sums) { sums.store_total(tile.end_row - tile.first_row); });
}

} // namespace

/* Here a tiling says only how many adjacent pixels a thread moves at once. */
#define ENTRY(function, name, vector_size)                                                         \
    TILED_KERNEL(function, HELPER_BLOCK_THREADS, name, vector_size, 1, vector_size, ANY_DTYPE,     \
                 ANY_DTYPE, EPILOGUE | MODULATED | OUTER_AXES)

const kernel rms_cuda_forward_pixels[] = {
    ENTRY(forward_pixels, "Aligned", PIXEL_VECTOR), ENTRY(forward_pixels, "Unaligned", 1), {}};

const kernel rms_cuda_backward_pixels[] = {
    ENTRY(backward_pixels, "Aligned", PIXEL_VECTOR), ENTRY(backward_pixels, "Unaligned", 1), {}};
