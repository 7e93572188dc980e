/* oneDNN's layer normalization with dnnl_rms_norm. Its backward reads the statistics that its
 * training forward saved, and that forward is not timed. */
#include <oneapi/dnnl/dnnl.h>
#include <stdlib.h>

#include "side.h"

#define FLAGS (dnnl_rms_norm | dnnl_use_scale)

struct side {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_memory_desc_t x, y, scale, statistics;
    dnnl_primitive_desc_t forward, backward;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[8];
    int argument_count;
};

/* Adds an argument to the primitive's call. Like the functions below, it returns whether it worked;
 * oneDNN's own functions return 0 if they did. */
static bool bind(side *self, int role, const_dnnl_memory_desc_t layout, void *memory) {
    dnnl_exec_arg_t *argument = &self->arguments[self->argument_count++];
    argument->arg = role;
    return !dnnl_memory_create(&argument->memory, layout, self->engine, memory);
}

static dnnl_data_type_t type_of(const array *operand) {
    switch (operand->dtype) {
    case RMS_F16: return dnnl_f16;
    case RMS_BF16: return dnnl_bf16;
    case RMS_F32: return dnnl_f32;
    case RMS_F64: return dnnl_f64;
    case RMS_DTYPE_NONE: break;
    }
    return dnnl_data_type_undef;
}

static bool prepare_forward(side *self, const problem *task) {
    const array *y = task->backward ? &task->dy : &task->out;
    const dnnl_dims_t shape = {task->rows, task->width}, row = {task->width};
    return !dnnl_engine_create(&self->engine, dnnl_cpu, 0) &&
           !dnnl_stream_create(&self->stream, self->engine, dnnl_stream_default_flags) &&
           !dnnl_memory_desc_create_with_tag(&self->x, 2, shape, type_of(&task->x), dnnl_ab) &&
           !dnnl_memory_desc_create_with_tag(&self->y, 2, shape, type_of(y), dnnl_ab) &&
           !dnnl_memory_desc_create_with_tag(&self->scale, 1, row, dnnl_f32, dnnl_a) &&
           !dnnl_memory_desc_create_with_tag(&self->statistics, 1, shape, dnnl_f32, dnnl_a) &&
           !dnnl_layer_normalization_forward_primitive_desc_create_v2(
               &self->forward, self->engine,
               task->backward ? dnnl_forward_training : dnnl_forward_inference, self->x, self->y,
               self->statistics, dnnl_f32, (float)task->eps, FLAGS, NULL) &&
           !dnnl_primitive_create(&self->primitive, self->forward) &&
           bind(self, DNNL_ARG_SRC, self->x, task->x.data) &&
           bind(self, DNNL_ARG_SCALE, self->scale, task->scale.data) &&
           bind(self, DNNL_ARG_DST, self->y, task->backward ? DNNL_MEMORY_ALLOCATE : y->data);
}

/* Runs forward once to save the statistics, and then replaces it by backward. */
static bool prepare_backward(side *self, const problem *task) {
    if (!bind(self, DNNL_ARG_VARIANCE, self->statistics, DNNL_MEMORY_ALLOCATE) ||
        !side_repeat(self, 1))
        return false;
    dnnl_primitive_destroy(self->primitive);
    self->primitive = NULL;
    return !dnnl_layer_normalization_backward_primitive_desc_create_v2(
               &self->backward, self->engine, dnnl_backward, self->x, self->y, self->x,
               self->statistics, dnnl_f32, dnnl_f32, (float)task->eps, FLAGS, self->forward,
               NULL) &&
           !dnnl_primitive_create(&self->primitive, self->backward) &&
           bind(self, DNNL_ARG_DIFF_SRC, self->x, task->out.data) &&
           bind(self, DNNL_ARG_DIFF_DST, self->y, task->dy.data) &&
           bind(self, DNNL_ARG_DIFF_SCALE, self->scale, task->dweight.data);
}

side *side_prepare(const problem *task, const char *variant) {
    (void)variant;
    side *self = calloc(1, sizeof *self);
    if (prepare_forward(self, task) && (!task->backward || prepare_backward(self, task)))
        return self;
    side_release(self);
    return NULL;
}

bool side_repeat(side *self, int64_t times) {
    while (times-- > 0) {
        if (dnnl_primitive_execute(self->primitive, self->stream, self->argument_count,
                                   self->arguments))
            return false;
    }
    return !dnnl_stream_wait(self->stream);
}

void side_release(side *self) {
    for (int i = 0; i < self->argument_count; i++) dnnl_memory_destroy(self->arguments[i].memory);
    dnnl_primitive_destroy(self->primitive);
    dnnl_primitive_desc_destroy(self->backward);
    dnnl_primitive_desc_destroy(self->forward);
    dnnl_memory_desc_destroy(self->statistics);
    dnnl_memory_desc_destroy(self->scale);
    dnnl_memory_desc_destroy(self->y);
    dnnl_memory_desc_destroy(self->x);
    dnnl_stream_destroy(self->stream);
    dnnl_engine_destroy(self->engine);
    free(self);
}
