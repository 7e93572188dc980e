/* The sizes that the planner and the kernels agree on, and the words that both use.
 *
 * docs/reference/numerics.md fixes the order of a sum over a row, and with it the bits:
 *
 *   segment    256 adjacent elements of a row
 *   chain      one of a segment's 64 running sums. It takes every 64th element, its four *links*.
 *   subtotal   one of the 16 sums that are left when all chains have been added pairwise
 *   fold       the last step, which adds the 16 subtotals
 *   row block  the consecutive rows whose dy * x_hat add up to one *partial row* of dweight
 *
 * That page calls the subtotals the 16 "lanes" of a vector. Here a lane is always a thread of a
 * warp, and a "block" by itself is always a thread block.
 *
 * The values have that page's names:
 *
 *   rstd       1 / sqrt(mean(x²) + eps), so that x_hat is x * rstd
 *   scale      the weight plus its offset, so that y is x_hat * scale
 *   g          dy * scale, which is the gradient of x_hat
 *   stats      what a row's outputs need from its sums: rstd, and in backward mean(g * x_hat)
 *   dz         the gradient before the activation, which is dy if there is none. dbias sums it.
 *   sample     a run of rows that share one row of the weight, the bias and their gradients
 *   rescued    said of a row that is computed in f64, because f32 lacks the range for its sums
 *
 * How the work is spread over the GPU never changes the bits:
 *
 *   tiling     which of a segment's elements each thread holds; a kernel is compiled for one
 *   vector     the adjacent elements that a thread moves in one access
 *   slice      the columns of a row that one block holds, which usually are all of them
 *   tile       the rows that one block or one cluster takes. In backward, they are of one sample.
 *
 * A row is *on the chip* if one block or one cluster holds all of it, so that it is read only once.
 *
 * In a block, threadIdx.x counts the threads that share a row, and threadIdx.y counts the rows that
 * the block works on at the same time. To the kernels, each group of a row is a row of its own.
 *
 * Channels-first operands have kernels of their own, in which a row is a *pixel* and a column is a
 * *channel*: see pixels/panel.h. */
#ifndef CUDA_KERNELS_SIZES_H
#define CUDA_KERNELS_SIZES_H

enum {
    SEGMENT_ELEMENTS = 256,
    SEGMENT_CHAINS = 64,
    CHAIN_LINKS = SEGMENT_ELEMENTS / SEGMENT_CHAINS,
    SUBTOTALS = 16,
    MIN_ROW_BLOCK_ROWS = 8
};

enum {
    WARP_SIZE = 32,
    /* The widest access that a GPU has, and so the alignment that most kernels need. */
    VECTOR_BYTES = 16,
    /* The largest block of forward_rows and backward_rows. It leaves a thread 128 registers. */
    MAX_BLOCK_THREADS = 512,
    /* The block of every other kernel. */
    HELPER_BLOCK_THREADS = 256,

    MAX_CLUSTER_BLOCKS = 16,
    /* A larger cluster needs the driver's permission, and waits longer for room on the GPU. */
    PORTABLE_CLUSTER_BLOCKS = 8,

    /* A row that takes several warps needs a barrier of its own, so these limit how many such rows
     * a block can work on. Forward has few because it wants many blocks on a multiprocessor: see
     * sync_row_threads in hardware.cuh. */
    MAX_FORWARD_BARRIERS = 2,
    MAX_BACKWARD_BARRIERS = 8,

    /* The loads that one thread has in flight, in copy_elements and in add_partials. */
    COPIES_PER_THREAD = 4,
    PARTIALS_IN_FLIGHT = 8
};

#endif
