/* The cpu backend's forward kernel on one thread, with no checks, vtable or scheduling before it.
 */
#include <stdlib.h>

#include "machine.h"
#include "side.h"

struct side {
    machine host;
    rms_operand x, y;
    rms_call call;
    share work;
};

side *side_prepare(const problem *task, const char *variant) {
    (void)variant;
    side *self = calloc(1, sizeof *self);
    rms_error error;
    if (machine_inspect(&self->host, &error) != RMS_OK) {
        free(self);
        return NULL;
    }
    self->x = (rms_operand){{task->x, 0}, task->dtype, {0, 0, task->width}};
    self->y = (rms_operand){{task->out, 0}, task->dtype, {0, 0, task->width}};
    self->call = (rms_call){.rows = task->rows,
                            .width = task->width,
                            .outer = {1, 1, task->rows},
                            .eps = task->eps,
                            .x = &self->x,
                            .y = &self->y};
    self->work = (share){.call = &self->call,
                         .format = {.x = task->dtype, .weight = task->dtype, .out = task->dtype},
                         .weight = task->weight,
                         .end = task->rows,
                         .inverse_width = 1 / (double)task->width};
    return self;
}

bool side_repeat(side *self, int64_t times) {
    while (times-- > 0) self->host.kernels->run(&self->work);
    return true;
}

void side_release(side *self) { free(self); }
