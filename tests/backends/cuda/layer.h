/* One forward and backward call with its tensors, to run on a GPU and compare with `cpu`. The same
 * tests are built for the emulator, with EMULATED defined, and for scripts/gpu-check. */
#ifndef TESTS_CUDA_LAYER_H
#define TESTS_CUDA_LAYER_H

#include <cuda_runtime_api.h>

#include "suite.h"

#ifdef EMULATED
#define WHEN_EMULATED(small, large) (small)
#else
#define WHEN_EMULATED(small, large) (large)
#endif

#define CUDA(call) REQUIRE((call) == cudaSuccess)

enum {
    RESIDUAL = 1 << 0,   /* and dsum */
    MODEL = 1 << 1,      /* an f32 weight, an offset and early rounding */
    IN_PLACE = 1 << 2,   /* y over x or the residual, and dx over dy */
    EXTREME = 1 << 3,    /* rescued rows and rows of zeros among the others */
    MISALIGNED = 1 << 4, /* x alone */
    F32_STREAM = 1 << 5, /* the residual, the sum and dsum are f32 */
    NO_DWEIGHT = 1 << 6,
    NO_DX = 1 << 7,
    GATE_AFTER = 1 << 8, /* in place, the sum lies over the gate, and so does dgate */
    GATE_BEFORE = 1 << 9,
    SIGMOID = 1 << 10,
    FIVE_GROUPS = 1 << 11,    /* each of the problem's width */
    ROUNDED_DWEIGHT = 1 << 12 /* it has x's dtype, and not f32 */
};

typedef struct problem {
    int64_t rows, width;
    rms_dtype dtype;
    unsigned options;
} problem;

enum {
    X,
    ADDEND,
    WEIGHT,
    SAVED_X,
    DY,
    DSUM,
    GATE,
    SAVED_GATE,
    Y,
    SUM,
    DX,
    DWEIGHT,
    DGATE,
    TENSORS
};

typedef struct layer {
    problem shape;
    rms_tensor *tensors[TENSORS];
    rms_forward_args forward;
    rms_backward_args backward;
} layer;

rms_device *open_gpu(int index);
rms_device *open_cpu(void);
cudaStream_t new_stream(unsigned flags); /* on device 0 */

/* The inputs depend on the problem and the seed alone. */
layer layer_new(rms_device *device, problem shape, uint64_t seed);
rms_status layer_queue(layer *work, void *stream);
/* Checks the outputs against what `cpu` makes of the same problem and seed. */
void layer_check(const layer *work, uint64_t seed);
void layer_free(layer *work);

/* Whether two tensors have the same bits, a NaN's aside. */
bool same_bits(const rms_tensor *a, const rms_tensor *b);

#endif
