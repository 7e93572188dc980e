/* The stats of a panel's pixels. pixels/panel.h and kernels/sizes.h define the words.
 *
 * Only four threads take a pixel's stats, and not all that will use them. So they can afford the
 * exact stats of reduce/row_stats.cuh, and these kernels need no estimate and no second path. */
#ifndef CUDA_KERNELS_PIXELS_PIXEL_STATS_CUH
#define CUDA_KERNELS_PIXELS_PIXEL_STATS_CUH

#include "kernels/pixels/panel.cuh"
#include "kernels/reduce/row_stats.cuh"

/* The row_sum of reduce/row_stats.cuh, over one pixel of the panels.
 *
 * A warp takes 8 pixels. Thread t of a pixel's four holds the chains t, t + 4, t + 8 and so on, and
 * so the subtotals t, t + 4, t + 8 and t + 12. Those are what the first two steps of the fold add
 * up, which leaves only its last two steps to shuffles. */
class PixelSum {
  public:
    DEVICE PixelSum(const PanelMemory &panels, float call_factor)
        : memory(panels), factor(call_factor) {}

    DEVICE static int pixel() {
        const uint32_t thread = thread_in_block();
        return static_cast<int>(thread / WARP_SIZE * warp_pixels + thread % warp_pixels);
    }
    DEVICE static int thread_in_pixel() {
        return static_cast<int>(thread_in_block() % WARP_SIZE / warp_pixels);
    }

    template <class Term> DEVICE typename Term::Sum operator()(Term) const {
        const int segments = (memory.channels + SEGMENT_ELEMENTS - 1) / SEGMENT_ELEMENTS;
        const auto subtotals = streaming_pairwise_sum<1, stack_depth>(
            segments, [&](int segment) { return subtotals_of<Term>(segment); });
        const auto halves = subtotals.first + subtotals.second;
        auto sum = halves.first + halves.second;
        sum = sum + shuffle_xor(sum, 2 * warp_pixels);
        sum = sum + shuffle_xor(sum, warp_pixels);
        return sum + typename Term::Sum{};
    }

  private:
    static constexpr int warp_pixels = WARP_SIZE / THREADS_PER_PIXEL;
    static constexpr int own_chains = SEGMENT_CHAINS / THREADS_PER_PIXEL;
    static constexpr int stack_depth = 5;
    static_assert(MAX_PANEL_CHANNELS / SEGMENT_ELEMENTS < 1 << stack_depth,
                  "the stack is too short");

    const PanelMemory &memory;
    float factor;

    /* Adds one link to each of this thread's chains. The first of those links is this channel. */
    template <class Term>
    DEVICE void add_links(int channel, typename Term::Sum (&chains)[own_chains]) const {
        constexpr bool needs_g = !std::is_same_v<Term, Squares<typename Term::Sum>>;
        const float *x = memory.x.at(channel, pixel()), *dz = memory.dz.at(channel, pixel());
        const float *scale = memory.scale + channel;
        const int remaining = memory.channels - channel;
#pragma unroll
        for (int i = 0; i < own_chains; i++) {
            const int further = i * THREADS_PER_PIXEL, offset = further * memory.x.pitch;
            if (further >= remaining) continue;
            const float g = needs_g ? (dz[offset] * factor) * scale[further] : 0;
            chains[i] = Term::next(chains[i], x[offset], g);
        }
    }

    template <class Term> DEVICE Two<Two<typename Term::Sum>> subtotals_of(int segment) const {
        typename Term::Sum chains[own_chains] = {};
        int start = segment * SEGMENT_ELEMENTS;
#pragma unroll 1
        for (int link = 0; link < CHAIN_LINKS && start < memory.channels;
             link++, start += SEGMENT_CHAINS)
            add_links<Term>(start + thread_in_pixel(), chains);
        /* Chains that are 16 apart in the segment are 4 apart here. */
        const auto subtotal = [&](int i) {
            return (chains[i] + chains[i + 4]) + (chains[i + 8] + chains[i + 12]);
        };
        return {{subtotal(0), subtotal(1)}, {subtotal(2), subtotal(3)}};
    }
};

/* The stats of a thread's own N pixels. */
template <int N> class OwnStats {
  public:
    DEVICE explicit OwnStats(const row_stats *own) : stats(own) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            rstd[i] = static_cast<float>(stats[i].rstd);
            mean_g_xhat[i] = static_cast<float>(stats[i].mean_g_xhat);
            has_rescued |= stats[i].rescued != 0;
        }
    }

    /* Calls action(i, rstd, mean_g_xhat) for each pixel, in f64 if it is rescued and else in f32.
     */
    template <class Action> DEVICE void for_each_pixel(Action action) const {
        if (RARELY(has_rescued)) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                if (stats[i].rescued) {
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

/* The whole block must call this. Its first barrier makes the panels whole, and ends all use of any
 * earlier stats. After its second, each thread may change its own elements again. */
template <class Tiling, rms_direction Direction>
DEVICE OwnStats<Tiling::vector_size> take_stats(const norm_params &params,
                                                const PanelMemory &memory) {
    sync_block();
    if (PixelSum::pixel() < memory.pixels) { /* which holds for a whole warp or for none of it */
        const PixelSum pixel_sum(memory, params.factor);
        row_stats stats;
        if constexpr (Direction == RMS_FORWARD) {
            stats = exact_forward_stats(params, pixel_sum);
        } else {
            stats = exact_backward_stats(params, pixel_sum);
        }
        if (PixelSum::thread_in_pixel() == 0) memory.stats[PixelSum::pixel()] = stats;
    }
    sync_block();
    return OwnStats<Tiling::vector_size>(memory.stats + OwnPixels<Tiling>::first());
}

#endif
