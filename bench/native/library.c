/* This library through its public API. The variant is the backend. */
#include <stdio.h>
#include <stdlib.h>

#include "side.h"
#include "wrap.h"

struct side {
    rms_tensor *x, *weight, *dy, *out, *dweight;
    bool is_backward;
    rms_forward_args forward;
    rms_backward_args backward;
};

side *side_prepare(const problem *task, const char *variant) {
    side *self = calloc(1, sizeof *self);
    const rms_shape shape = RMS_SHAPE(task->rows, task->width), row = RMS_SHAPE(task->width);
    rms_device *device = NULL;
    if (rms_device_open(variant, &device) != RMS_OK) { /* that is not the same as lacking a case */
        (void)fprintf(stderr, "%s\n", rms_last_error());
        exit(2);
    }
    const bool ready = wrap(device, task->x, task->dtype, shape, &self->x) &&
                       wrap(device, task->weight, task->dtype, row, &self->weight) &&
                       wrap(device, task->dy, task->dtype, shape, &self->dy) &&
                       wrap(device, task->out, task->dtype, shape, &self->out) &&
                       wrap(device, task->dweight, RMS_F32, row, &self->dweight);
    rms_device_release(device);
    self->is_backward = task->backward;
    self->forward = rms_forward_defaults(self->x, self->weight, self->out);
    self->backward =
        rms_backward_defaults(self->x, self->weight, self->dy, self->out, self->dweight);
    self->forward.eps = self->backward.eps = task->eps;
    if (ready) return self;
    side_release(self);
    return NULL;
}

bool side_repeat(side *self, int64_t times) {
    while (times-- > 0) {
        if (self->is_backward ? rms_backward(&self->backward) : rms_forward(&self->forward))
            return false;
    }
    return true;
}

void side_release(side *self) {
    rms_tensor *const all[] = {self->x, self->weight, self->dy, self->out, self->dweight};
    for (size_t i = 0; i < 5; i++) rms_tensor_release(all[i]);
    free(self);
}
