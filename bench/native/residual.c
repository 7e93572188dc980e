/* A residual add and a norm in f32, with dy as the residual. The variant has the word "fused" or
 * "apart", and "in place" where the sum replaces the residual. */
#include <stdlib.h>

#include "side.h"
#include "wrap.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

struct side {
    bool fused;
    rms_tensor *x, *weight, *residual, *sum, *y;
    rms_forward_args forward;
};

/* At the memory limit too: it prefetches, and streams a sum that has memory of its own. */
static void add(float *sum, const float *x, const float *residual, int64_t count) {
#pragma omp parallel for schedule(static)
    for (int64_t line = 0; line < count; line += 16) {
        __builtin_prefetch(x + line + 1024);
        __builtin_prefetch(residual + line + 1024);
#ifdef __SSE2__
        for (int64_t i = line; i < line + 16; i += 4) {
            const __m128 four = _mm_add_ps(_mm_load_ps(x + i), _mm_load_ps(residual + i));
            sum == residual ? _mm_store_ps(sum + i, four) : _mm_stream_ps(sum + i, four);
        }
#else
        for (int64_t i = line; i < line + 16; i++) sum[i] = x[i] + residual[i];
#endif
    }
}

side *side_prepare(const problem *task, const char *variant) {
    side *self = calloc(1, sizeof *self);
    const rms_shape shape = RMS_SHAPE(task->rows, task->width);
    rms_device *device = NULL;
    const bool ready = task->dtype == RMS_F32 && rms_device_open("cpu", &device) == RMS_OK &&
                       wrap(device, task->x, RMS_F32, shape, &self->x) &&
                       wrap(device, task->weight, RMS_F32, RMS_SHAPE(task->width), &self->weight) &&
                       wrap(device, task->dy, RMS_F32, shape, &self->residual) &&
                       wrap(device, task->out, RMS_F32, shape, &self->y) &&
                       rms_tensor_to(self->residual, NULL, RMS_F32, &self->sum) == RMS_OK;
    rms_device_release(device);
    if (!ready) {
        side_release(self);
        return NULL;
    }
    if (strstr(variant, "in place")) {
        rms_tensor_release(self->residual);
        self->residual = rms_tensor_retain(self->sum);
    }
    self->fused = strstr(variant, "fused") != NULL;
    self->forward = rms_forward_defaults(self->fused ? self->x : self->sum, self->weight, self->y);
    self->forward.eps = task->eps;
    self->forward.residual = self->fused ? self->residual : NULL;
    self->forward.sum = self->fused ? self->sum : NULL;
    return self;
}

bool side_repeat(side *self, int64_t times) {
    while (times-- > 0) {
        if (!self->fused)
            add(rms_tensor_data(self->sum), rms_tensor_data(self->x),
                rms_tensor_data(self->residual), rms_tensor_count(self->x));
        if (rms_forward(&self->forward) != RMS_OK) return false;
    }
    return true;
}

void side_release(side *self) {
    rms_tensor *const all[] = {self->x, self->weight, self->residual, self->sum, self->y};
    for (size_t i = 0; i < 5; i++) rms_tensor_release(all[i]);
    free(self);
}
