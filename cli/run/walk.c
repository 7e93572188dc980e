#include "cli/run/walk.h"

/* Each run costs a system call, so no cut makes runs shorter than this. */
enum { MIN_RUN_ELEMENTS = 1024 };

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* Takes whole axes, from the last one on, until one does not fit. It takes a range of that one, and
 * a single index of each earlier one that may be cut. */
static rms_shape choose_step(rms_shape bounds, axis_set uncut_axes) {
    rms_shape step = bounds;
    for (int32_t axis = 0; axis < step.rank; axis++) {
        if (!has_axis(uncut_axes, axis)) step.dims[axis] = 1;
    }
    int64_t run = 1;
    for (int32_t axis = step.rank - 1; axis >= 0; axis--) {
        if (!has_axis(uncut_axes, axis)) {
            const int64_t fitting = PIECE_ELEMENTS / box_count(whole_box(step));
            const int64_t wanted = larger(fitting, divide_up(MIN_RUN_ELEMENTS, run));
            step.dims[axis] = smaller(wanted, bounds.dims[axis]);
        }
        if (step.dims[axis] < bounds.dims[axis]) break;
        run *= step.dims[axis];
    }
    return step;
}

static int64_t boxes_along(const box_walk *walk, int32_t axis) {
    return divide_up(walk->bounds.shape.dims[axis], walk->step.dims[axis]);
}

box_walk walk_over(tensor_box bounds, axis_set uncut_axes) {
    box_walk walk = {.bounds = bounds, .step = bounds.shape, .count = 1};
    if (box_count(bounds) == 0) return walk;
    walk.step = choose_step(bounds.shape, uncut_axes);
    for (int32_t axis = 0; axis < walk.step.rank; axis++) walk.count *= boxes_along(&walk, axis);
    return walk;
}

tensor_box walk_next(box_walk *walk) {
    int64_t number = walk->visited++;
    tensor_box box = walk->bounds;
    if (walk->count == 1) return box;
    for (int32_t axis = box.shape.rank - 1; axis >= 0; axis--) {
        const int64_t skipped = number % boxes_along(walk, axis) * walk->step.dims[axis];
        number /= boxes_along(walk, axis);
        box.start[axis] += skipped;
        box.shape.dims[axis] = smaller(walk->step.dims[axis], box.shape.dims[axis] - skipped);
    }
    return box;
}
