/* ggml's CPU backend. Its norm takes f32 only and has no weight, so these are the graphs that
 * llama.cpp and ggml's own differentiation build, in place wherever they can be. */
#include <ggml-cpu.h>
#include <ggml.h>
#include <stdlib.h>

#include "side.h"

struct side {
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    struct ggml_cplan plan;
    void *temporary;
};

static struct ggml_tensor *at(struct ggml_tensor *tensor, void *data) {
    tensor->data = data;
    return tensor;
}

side *side_prepare(const problem *task, const char *variant) {
    (void)variant;
    if (task->x.dtype != RMS_F32 || task->out.dtype != RMS_F32) return NULL;
    side *self = calloc(1, sizeof *self);
    struct ggml_context *c = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    self->context = c;
    self->graph = ggml_new_graph(c);
    const float eps = (float)task->eps;
    struct ggml_tensor *x =
        at(ggml_new_tensor_2d(c, GGML_TYPE_F32, task->width, task->rows), task->x.data);
    struct ggml_tensor *weight =
        at(ggml_new_tensor_1d(c, GGML_TYPE_F32, task->width), task->scale.data);
    struct ggml_tensor *normalized = at(ggml_rms_norm(c, x, eps), task->out.data);
    if (task->backward) {
        self->temporary = aligned_alloc(64, ggml_nbytes(x));
        struct ggml_tensor *dy = at(ggml_dup_tensor(c, x), task->dy.data);
        struct ggml_tensor *terms = at(ggml_mul(c, normalized, dy), task->out.data);
        struct ggml_tensor *g = at(ggml_mul(c, dy, weight), self->temporary);
        ggml_build_forward_expand(self->graph,
                                  at(ggml_repeat_back(c, terms, weight), task->dweight.data));
        ggml_build_forward_expand(self->graph,
                                  at(ggml_rms_norm_back(c, g, x, eps), task->out.data));
    } else {
        ggml_build_forward_expand(self->graph, at(ggml_mul(c, normalized, weight), task->out.data));
    }
    struct ggml_threadpool_params threads = ggml_threadpool_params_default(task->threads);
    self->plan = ggml_graph_plan(self->graph, task->threads, ggml_threadpool_new(&threads));
    self->plan.work_data = malloc(self->plan.work_size + 1);
    return self;
}

bool side_repeat(side *self, int64_t times) {
    while (times-- > 0) {
        if (ggml_graph_compute(self->graph, &self->plan) != GGML_STATUS_SUCCESS) return false;
    }
    return true;
}

void side_release(side *self) {
    ggml_threadpool_free(self->plan.threadpool);
    ggml_free(self->context);
    free(self->plan.work_data);
    free(self->temporary);
    free(self);
}
