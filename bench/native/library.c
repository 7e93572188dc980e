/* This library through its public API. The variant is the path of the core, which is loaded here
 * and not linked, so that one process can hold two versions. */
#include <dlfcn.h>
#include <rmsnorm/rmsnorm.h>
#include <stdio.h>
#include <stdlib.h>

#include "side.h"

/* The function of this name in the loaded core, with the type that our headers give it. */
#define CORE(function) (__extension__(__typeof__(&(function))) dlsym(self->core, #function))

struct side {
    void *core;
    rms_device *device;
    rms_tensor *tensors[8];
    int tensor_count;
    bool is_backward;
    rms_forward_args forward;
    rms_backward_args backward;
    rms_status (*run_forward)(const rms_forward_args *);
    rms_status (*run_backward)(const rms_backward_args *);
};

/* This library lacks no case, so a failure ends the run. */
static _Noreturn void fail(const char *cause) {
    (void)fprintf(stderr, "%s\n", cause);
    exit(2);
}

static rms_tensor *wrap(side *self, const array *operand, rms_shape shape) {
    if (!operand->data) return NULL;
    const rms_external memory = {.size = sizeof memory,
                                 .location = {RMS_MEMORY_HOST, 0},
                                 .buffer = {operand->data, 0},
                                 .dtype = operand->dtype,
                                 .shape = shape,
                                 .strides = operand->strides};
    rms_tensor **tensor = &self->tensors[self->tensor_count++];
    if (CORE(rms_tensor_wrap)(self->device, &memory, tensor)) fail(CORE(rms_last_error)());
    return *tensor;
}

side *side_prepare(const problem *task, const char *variant) {
    side *self = calloc(1, sizeof *self);
    self->core = dlopen(variant, RTLD_NOW | RTLD_LOCAL);
    if (!self->core) fail(dlerror());
    if (CORE(rms_device_open)("cpu", &self->device)) fail(CORE(rms_last_error)());

    const rms_shape shape = RMS_SHAPE(task->rows, task->width), row = RMS_SHAPE(task->width);
    rms_tensor *x = wrap(self, &task->x, shape), *weight = wrap(self, &task->weight, row);
    rms_tensor *out = wrap(self, &task->out, shape), *dy = wrap(self, &task->dy, shape);
    rms_tensor *dweight = wrap(self, &task->dweight, row);
    self->is_backward = task->backward;
    self->run_forward = CORE(rms_forward);
    self->run_backward = CORE(rms_backward);
    self->forward = rms_forward_defaults(x, weight, out);
    self->forward.residual = wrap(self, &task->residual, shape);
    self->forward.sum = wrap(self, &task->sum, shape);
    self->forward.early_rounding = task->early_rounding;
    self->backward = rms_backward_defaults(x, weight, dy, out, dweight);
    self->backward.dsum = wrap(self, &task->dsum, shape);
    self->forward.eps = self->backward.eps = task->eps;
    self->forward.weight_offset = self->backward.weight_offset = task->weight_offset;
    return self;
}

bool side_repeat(side *self, int64_t times) {
    while (times-- > 0) {
        const rms_status status = self->is_backward ? self->run_backward(&self->backward)
                                                    : self->run_forward(&self->forward);
        if (status != RMS_OK) fail(CORE(rms_last_error)());
    }
    return true;
}

void side_release(side *self) {
    for (int i = 0; i < self->tensor_count; i++) CORE(rms_tensor_release)(self->tensors[i]);
    CORE(rms_device_release)(self->device);
    free(self);
}
