/* Cuts a box of X into boxes that are small enough to hold, and visits them in row-major order.
 *
 * The caller names the axes that must not be cut, such as those of a row. If they are X's last
 * axes, each box is one run of the file, and follows the one before it. */
#ifndef CLI_RUN_WALK_H
#define CLI_RUN_WALK_H

#include "cli/input/box.h"
#include "common/call.h"

/* A box of this size is enough work for several threads, and still fits in the cache. A box is
 * larger only if the uncut axes make it so. */
enum { PIECE_ELEMENTS = 1 << 18 };

/* A zeroed walk is one that is done. */
typedef struct box_walk {
    tensor_box bounds;
    rms_shape step;         /* the shape of a box, unless the bounds cut it short */
    int64_t count, visited; /* numbers of boxes */
} box_walk;

/* Empty bounds have one box, which is empty too. */
box_walk walk_over(tensor_box bounds, axis_set uncut_axes);

static inline bool walk_is_done(const box_walk *walk) { return walk->visited == walk->count; }

tensor_box walk_next(box_walk *walk);

#endif
