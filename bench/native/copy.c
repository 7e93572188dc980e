/* The copy rate, as `rmsnorm bench` measures it. The variant is "memcpy" or "streaming". */
#include <stdlib.h>
#include <string.h>

#include "cli/run/plain_copy.h"
#include "side.h"

struct side {
    problem task;
    bool streaming;
};

side *side_prepare(const problem *task, const char *variant) {
    side *self = malloc(sizeof *self);
    *self = (side){*task, strcmp(variant, "streaming") == 0};
    return self;
}

bool side_repeat(side *self, int64_t times) {
    const problem *task = &self->task;
    const int64_t bytes = task->rows * task->width * rms_dtype_size(task->x.dtype);
    while (times-- > 0) copy_on_threads(task->out.data, task->x.data, bytes, self->streaming);
    return true;
}

void side_release(side *self) { free(self); }
