/* The stats of a panel's pixels. pixels/panel.h and kernels/sizes.h define the words.
 *
 * The threads that sum a pixel are not those that will use its stats, so the stats go through
 * shared memory. */
#ifndef CUDA_KERNELS_PIXELS_PIXEL_STATS_CUH
#define CUDA_KERNELS_PIXELS_PIXEL_STATS_CUH

#include "kernels/pixels/panel.cuh"
#include "kernels/reduce/row_stats.cuh"

/* The row_sum of reduce/row_stats.cuh, with which a warp sums WARP_PIXELS pixels of the panels.
 *
 * Even lanes take the first vector of pixels, and odd lanes the second. Lanes 2j and 2j + 1 compute
 * subtotal j of each pixel in their vector. The fold then leaves every lane with the sum of one
 * pixel, which three other lanes have too. */
class PixelSum {
  public:
    DEVICE PixelSum(const PanelMemory &panels, float call_factor, int warps_first_pixel)
        : memory(panels), factor(call_factor),
          first_pixel(warps_first_pixel + lane() % 2 * PIXEL_VECTOR) {}

    /* The pixel whose sum this lane gets, and whether it is the first of the four that do. */
    DEVICE int pixel() const { return first_pixel + lane() / 8; }
    DEVICE static bool is_first_of_pixel() { return lane() % 8 < 2; }

    template <class Term> DEVICE typename Term::Sum operator()(Term) const {
        const int segments = (memory.channels + SEGMENT_ELEMENTS - 1) / SEGMENT_ELEMENTS;
        const auto four = streaming_pairwise_sum<1, stack_depth>(
            segments, [&](int segment) { return subtotals_of<Term>(segment); });
        /* The fold adds the subtotals that are 8, 4, 2 and 1 apart. Each subtotal takes two lanes,
         * so the masks are twice those distances.
         */
        const auto two = reduce_scatter(four.first, four.second, lane(), 16);
        auto sum = reduce_scatter(two.first, two.second, lane(), 8);
        sum = sum + shuffle_xor(sum, 4);
        sum = sum + shuffle_xor(sum, 2);
        return sum + typename Term::Sum{};
    }

  private:
    static constexpr int own_chains = SEGMENT_CHAINS / SUBTOTALS;
    static constexpr int stack_depth = 5;
    static_assert(MAX_PANEL_CHANNELS / SEGMENT_ELEMENTS < 1 << stack_depth,
                  "the stack is too short");

    const PanelMemory &memory;
    float factor;
    int first_pixel;

    DEVICE static int lane() { return static_cast<int>(thread_in_block() % WARP_SIZE); }

    /* Adds one channel to the same chain of each pixel. */
    template <class Term>
    DEVICE void add_link(int channel, Chains<PIXEL_VECTOR, Term> &chain) const {
        float x[PIXEL_VECTOR], g[PIXEL_VECTOR] = {};
        memory.x.read(channel, first_pixel, x);
        if constexpr (!std::is_same_v<Term, Squares<typename Term::Sum>>) {
            memory.dz.read(channel, first_pixel, g);
            multiply(g, factor);
            multiply(g, memory.scale[channel]);
        }
        chain.add(x, g);
    }

    /* This lane's subtotal of one segment, for each of its four pixels. */
    template <class Term> DEVICE Two<Two<typename Term::Sum>> subtotals_of(int segment) const {
        Chains<PIXEL_VECTOR, Term> chains[own_chains];
        int start = segment * SEGMENT_ELEMENTS;
#pragma unroll 1
        for (int link = 0; link < CHAIN_LINKS && start < memory.channels;
             link++, start += SEGMENT_CHAINS) {
#pragma unroll
            for (int i = 0; i < own_chains; i++) {
                const int channel = start + i * SUBTOTALS + lane() / 2;
                if (channel < memory.channels) add_link(channel, chains[i]);
            }
        }
        const auto subtotal = [&](int pixel) {
            return pairwise_sum<own_chains>([&](int i) { return chains[i].totals[pixel]; });
        };
        return {{subtotal(0), subtotal(1)}, {subtotal(2), subtotal(3)}};
    }
};

/* Stands for the f32 rstd of a rescued pixel. No real one is negative. */
constexpr float rescued_mark = -1;

/* The stats of N adjacent pixels. */
template <int N> class OwnStats {
  public:
    DEVICE OwnStats(const PanelMemory &memory, int first_pixel)
        : stats(memory.stats + first_pixel) {
        read_floats(memory.rstd + first_pixel, rstd);
        read_floats(memory.mean_g_xhat + first_pixel, mean_g_xhat);
#pragma unroll
        for (const float value : rstd) has_rescued |= value == rescued_mark;
    }

    /* Calls action(i, rstd, mean_g_xhat) for each pixel, in f64 if it is rescued and else in f32.
     */
    template <class Action> DEVICE void for_each_pixel(Action action) const {
        if (RARELY(has_rescued)) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                if (rstd[i] == rescued_mark) {
                    action(i, stats[i].rstd, stats[i].mean_g_xhat);
                } else {
                    action(i, rstd[i], mean_g_xhat[i]);
                }
            }
        } else {
#pragma unroll
            for (int i = 0; i < N; i++) action(i, rstd[i], mean_g_xhat[i]);
        }
    }

    /* Turns x into x_hat. */
    DEVICE void normalize(float (&x)[N]) const {
        for_each_pixel([&](int i, auto factor, auto) { x[i] = static_cast<float>(x[i] * factor); });
    }

  private:
    const row_stats *stats; /* in shared memory */
    float rstd[N], mean_g_xhat[N];
    bool has_rescued = false;
};

template <rms_direction Direction>
DEVICE row_stats stats_of_pixel(const norm_params &params, bool has_pixel, PixelSum pixel_sum) {
    row_stats stats;
    if (RARELY(!estimate_stats<Direction>(params, has_pixel, pixel_sum, stats)))
        return compute_stats<Direction>(params, pixel_sum);
    return stats;
}

/* Takes the stats of the panel's pixels, and returns those of the thread's own.
 *
 * The whole block must call this. Its first barrier makes the panels whole, and ends all use of any
 * earlier stats. After its second, each thread may change its own elements again. */
template <class Tiling, rms_direction Direction>
DEVICE OwnStats<Tiling::vector_size>
take_stats(const norm_params &params, const PanelMemory &memory, const OwnPixels<Tiling> &own) {
    constexpr int block_pixels = HELPER_BLOCK_THREADS / WARP_SIZE * WARP_PIXELS;
    const auto warp = static_cast<int>(thread_in_block() / WARP_SIZE);
    sync_block();
#pragma unroll 1
    for (int first = warp * WARP_PIXELS; first < memory.pixels; first += block_pixels) {
        const PixelSum pixel_sum(memory, params.factor, first);
        const int pixel = pixel_sum.pixel();
        const row_stats stats =
            stats_of_pixel<Direction>(params, pixel < own.panel_pixels(), pixel_sum);
        if (!PixelSum::is_first_of_pixel()) continue;
        if (stats.rescued) memory.stats[pixel] = stats;
        memory.rstd[pixel] = stats.rescued ? rescued_mark : static_cast<float>(stats.rstd);
        memory.mean_g_xhat[pixel] = static_cast<float>(stats.mean_g_xhat);
    }
    sync_block();
    return OwnStats<Tiling::vector_size>(memory, OwnPixels<Tiling>::first());
}

#endif
