#include "plan/pixels.h"

#include "plan/operands.h"

static int32_t shared_bytes(const rms_call *call, int32_t pixels) {
    return panels_size(call->direction, (int)call->width, pixels);
}

bool rms_cuda_takes_pixels(const gpu_limits *limits, const rms_call *call) {
    /* A block keeps to one sample, so tiny samples would leave nearly all of it idle. */
    const bool has_tiny_samples = is_modulated(call) && call->sample_rows < MIN_PANEL_PIXELS;
    return !call->gate && call->groups == 1 && !has_tiny_samples &&
           rms_cuda_element_strides_fit(call) && call->width <= MAX_PANEL_CHANNELS &&
           shared_bytes(call, MIN_PANEL_PIXELS) <= limits->block_shared_bytes;
}

/* A wider panel makes longer runs of adjacent addresses, but a block that computes loads nothing.
 * So this takes the widest panel that lets a few blocks share a multiprocessor. */
int32_t rms_cuda_panel_pixels(const gpu_limits *limits, const rms_call *call) {
    enum { FEWEST_BLOCKS = 3 };
    int32_t pixels = MAX_PANEL_PIXELS;
    while (pixels > MIN_PANEL_PIXELS &&
           (shared_bytes(call, pixels) > limits->block_shared_bytes / FEWEST_BLOCKS ||
            pixels / 2 >= call->sample_rows))
        pixels /= 2;
    return pixels;
}
