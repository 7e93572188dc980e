/* Chooses a kernel for a call, and how its blocks hold the rows.
 *
 * A row is best held by one block, and else by a cluster. Either way it is "on the chip", and is
 * read once. A wider row is cut into slices whose blocks know nothing of each other, and so the
 * caller must have its stats computed first. Every layout gives the same bits. kernels/sizes.h
 * defines the words. */
#ifndef CUDA_PLAN_LAYOUT_H
#define CUDA_PLAN_LAYOUT_H

#include "kernels/lists.h"
#include "plan/gpu_limits.h"

/* Tuned on an H100 and an H200. */
enum {
    /* The threads in a block, wherever the width leaves a choice. */
    SMALL_BLOCK_THREADS = 128,
    /* The threads on a large slice. With more, too few blocks share a multiprocessor for the loads
     * of one to overlap the arithmetic of another. */
    LARGE_SLICE_THREADS = 256,
    /* The loads that a multiprocessor needs in flight to keep memory busy. */
    BYTES_IN_FLIGHT = 32 << 10
};

typedef struct layout_request {
    const gpu_limits *limits;
    const rms_call *call;
    int32_t capabilities; /* those that the call needs */
    bool rows_are_aligned;
    int64_t rows_per_thread;
    bool keeps_to_samples; /* no tile may have rows of two samples */
} layout_request;

typedef struct row_layout {
    const kernel *kernel;
    int32_t threads_per_row;      /* blockDim.x */
    int32_t concurrent_rows;      /* blockDim.y */
    int64_t samples, sample_rows; /* all rows count as one sample, unless tiles keep to samples */
    grid_params grid;             /* but for `columns`, which belongs to a launch */
} row_layout;

/* Takes a kernel from the list. Returns false if none can hold the rows on the chip. */
bool rms_cuda_lay_out_on_chip(const layout_request *request, const kernel *list,
                              row_layout *layout);

/* These two are for rows that are too wide for the chip. The first lays out forward_rows or
 * backward_rows, and the second sum_slices or finish_rows. Each takes a kernel from the list, and
 * neither can fail. */
row_layout rms_cuda_lay_out_in_slices(const layout_request *request, const kernel *list);
row_layout rms_cuda_lay_out_stats(const layout_request *request, const kernel *list);

int64_t rms_cuda_tiles_per_sample(const row_layout *layout);
int64_t rms_cuda_tile_count(const row_layout *layout);

/* The shared memory that a block needs to add up its rows. */
int32_t rms_cuda_tables_bytes(const row_layout *layout);

/* How backward_rows stages its inputs. norm_params explains the first two fields. */
typedef struct pipeline_plan {
    int32_t stages, stage_bytes;
    int32_t shared_bytes; /* of the whole block, with its tables */
} pipeline_plan;

pipeline_plan rms_cuda_plan_pipeline(const layout_request *request, const row_layout *layout);

#endif
