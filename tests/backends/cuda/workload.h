/* The fixture of these tests. A workload is one forward and one backward call with their tensors,
 * which a test runs on a GPU and compares with `cpu`.
 *
 * Most tests are built twice: for the emulator, with EMULATED defined, and
 * for scripts/gpu-check. */
#ifndef TESTS_CUDA_WORKLOAD_H
#define TESTS_CUDA_WORKLOAD_H

#include <cuda_runtime_api.h>

#include "suite.h"

#ifdef EMULATED
#define EMULATED_OR_REAL(emulated, real) (emulated)
#else
#define EMULATED_OR_REAL(emulated, real) (real)
#endif

#define CUDA(call) REQUIRE((call) == cudaSuccess)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* How a workload differs from the plainest call. */
enum {
    WITH_RESIDUAL = 1 << 0, /* and with dsum in backward */
    MODEL_OPTIONS = 1 << 1, /* an f32 weight, a weight offset, and early rounding */
    /* y lies over x, dx over dy, and dgate over the gate. The sum lies over the gate if there is
     * one, and else over the residual. */
    IN_PLACE = 1 << 2,
    EXTREME_ROWS = 1 << 3, /* rescued rows and rows of zeros, among the others */
    MISALIGNED_X = 1 << 4,
    F32_RESIDUAL = 1 << 5, /* and so an f32 sum and dsum, and an f32 x in backward */
    NO_DWEIGHT = 1 << 6,
    NO_DX = 1 << 7,
    GATE_AFTER = 1 << 8,
    GATE_BEFORE = 1 << 9,
    SIGMOID = 1 << 10,
    FIVE_GROUPS = 1 << 11,     /* each of which has the problem's width */
    ROUNDED_DWEIGHT = 1 << 12, /* dweight and dbias have the problem's dtype, and not f32 */
    WITH_BIAS = 1 << 13,
    WITH_SILU = 1 << 14,
    WITH_FACTOR = 1 << 15,
    CLAMPED_L2 = 1 << 16,    /* with an eps that clamps about half of the rows */
    EXACT_SUM = 1 << 17,     /* needs a residual */
    THREE_SAMPLES = 1 << 18, /* each has the problem's rows, and its own weight and bias */
    PER_TOKEN = 1 << 19,     /* each row has its own weight and bias */
    CHANNELS_FIRST = 1 << 20,
    ROW_MAJOR_DY = 1 << 21, /* even if the others are channels-first */

    WAN = CHANNELS_FIRST | CLAMPED_L2 | WITH_FACTOR | WITH_BIAS | WITH_SILU
};

typedef struct problem {
    int64_t rows, width;
    rms_dtype dtype;
    unsigned flags;
} problem;

/* Backward has an x and a gate of its own, since an in-place forward overwrites the first ones. */
typedef enum tensor_id {
    X,
    RESIDUAL,
    WEIGHT,
    BIAS,
    BACKWARD_X,
    DY,
    DSUM,
    GATE,
    BACKWARD_GATE,
    Y,
    SUM,
    DX,
    DWEIGHT,
    DBIAS,
    DGATE,
    TENSOR_COUNT,
    FIRST_OUTPUT = Y
} tensor_id;

typedef struct workload {
    problem problem;
    rms_tensor *tensors[TENSOR_COUNT]; /* NULL where the problem lacks one */
    rms_forward_args forward;
    rms_backward_args backward;
} workload;

/* The inputs depend on the problem and the seed alone. The outputs start as zeros. */
workload workload_new(rms_device *device, problem wanted, uint64_t seed);
rms_status workload_queue(workload *work, void *stream);
/* Checks every tensor against what `cpu` leaves in it, for the same problem and this seed. */
void workload_check(const workload *work, uint64_t seed);
void workload_free(workload *work);

/* Does all four of those, on the default stream. */
void check_problem(rms_device *device, problem wanted);
/* The same, on a GPU that it opens and releases. */
void check_problem_on_gpu(int index, problem wanted);

rms_device *open_gpu(int index);
rms_device *open_cpu(void);
/* Makes device 0 current, and creates a stream there. */
cudaStream_t new_stream(unsigned flags);

/* Whether two tensors have the same bits, apart from the sign and payload of a NaN. */
bool same_bits(const rms_tensor *a, const rms_tensor *b);

/* Advances a linear congruential generator, and returns its top 32 bits. */
uint32_t next_random(uint64_t *state);

#endif
