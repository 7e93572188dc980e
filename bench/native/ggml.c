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

enum { CONTEXT_BYTES = 1 << 20 }; /* for the graph and the tensors' descriptions only */

/* The context allocates no data, so this tells each tensor where its own lies. */
static struct ggml_tensor *stored_in(void *data, struct ggml_tensor *tensor) {
    tensor->data = data;
    return tensor;
}

static void build_graph(side *self, const problem *task) {
    struct ggml_context *context = self->context;
    const float eps = (float)task->eps;
    void *out = task->out.data;
    struct ggml_tensor *x = stored_in(
        task->x.data, ggml_new_tensor_2d(context, GGML_TYPE_F32, task->width, task->rows));
    struct ggml_tensor *weight =
        stored_in(task->scale.data, ggml_new_tensor_1d(context, GGML_TYPE_F32, task->width));
    struct ggml_tensor *x_hat = stored_in(out, ggml_rms_norm(context, x, eps));
    if (!task->backward) {
        ggml_build_forward_expand(self->graph, stored_in(out, ggml_mul(context, x_hat, weight)));
        return;
    }

    /* dweight comes first, so that its terms can use the memory that dx gets afterwards. */
    self->temporary = aligned_alloc(64, ggml_nbytes(x));
    struct ggml_tensor *dy = stored_in(task->dy.data, ggml_dup_tensor(context, x));
    struct ggml_tensor *terms = stored_in(out, ggml_mul(context, x_hat, dy));
    struct ggml_tensor *dx_hat = stored_in(self->temporary, ggml_mul(context, dy, weight));
    struct ggml_tensor *dweight =
        stored_in(task->dweight.data, ggml_repeat_back(context, terms, weight));
    struct ggml_tensor *dx = stored_in(out, ggml_rms_norm_back(context, dx_hat, x, eps));
    ggml_build_forward_expand(self->graph, dweight);
    ggml_build_forward_expand(self->graph, dx);
}

side *side_prepare(const problem *task, const char *variant) {
    (void)variant;
    if (task->x.dtype != RMS_F32 || task->out.dtype != RMS_F32) return NULL;
    side *self = calloc(1, sizeof *self);
    self->context =
        ggml_init((struct ggml_init_params){.mem_size = CONTEXT_BYTES, .no_alloc = true});
    self->graph = ggml_new_graph(self->context);
    build_graph(self, task);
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
