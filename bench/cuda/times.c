/* Times the cuda backend beside the GPU's own copy, and prints a Markdown table. A norm is limited
 * by memory, so the copy's rate is about the best that it can reach. The arguments are shapes, such
 * as 8192x4096, and each is timed in the kinds of call that have its rank.
 * docs/reference/performance.md describes the method. */
#include <cuda_runtime_api.h>
#include <math.h>
#include <rmsnorm/rmsnorm.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ROUNDS = 15,
    /* Calls rotate through several sets of matrices, so that no input is still in the L2 cache. */
    MAX_SETS = 32,
    ROTATED_BYTES = 512 << 20 /* of x, in all sets together */
};

/* To save memory, the two directions share some matrices. */
typedef enum matrix_id {
    X,
    DY,
    RESIDUAL_OR_DSUM,
    Y_OR_DX,
    SUM,
    GATE,
    DGATE,
    /* These four have the shape of x only if each token has its own. */
    WEIGHT,
    DWEIGHT,
    BIAS,
    DBIAS,
    MATRIX_COUNT
} matrix_id;

typedef enum operation { COPY, FORWARD, BACKWARD, OPERATION_COUNT } operation;

/* The ranks of x: [rows, width], adaLN's [B, T, C], and a channels-first video's [B, C, T, H, W].
 */
enum { MATRIX = 2, TOKENS = 3, VIDEO = 5 };

typedef struct call_kind {
    const char *name;
    int32_t rank;
    rms_dtype dtype;
    bool rounds_early, has_residual, has_gate, is_per_token;
    rms_gate_order gate_order;
} call_kind;

static const call_kind kinds[] = {
    {"bf16", MATRIX, .dtype = RMS_BF16},
    {"f32", MATRIX, .dtype = RMS_F32},
    {"Llama", MATRIX, RMS_BF16, .rounds_early = true, .has_residual = true},
    {"Qwen3-Next", MATRIX, RMS_BF16, .rounds_early = true, .has_gate = true,
     .gate_order = RMS_GATE_AFTER},
    {"Mamba2", MATRIX, RMS_BF16, .rounds_early = true, .has_gate = true,
     .gate_order = RMS_GATE_BEFORE},
    {"adaLN per sample", TOKENS, .dtype = RMS_BF16},
    {"adaLN per token", TOKENS, RMS_BF16, .is_per_token = true},
    {"Wan bf16", VIDEO, RMS_BF16, .rounds_early = true},
    {"Wan f32", VIDEO, .dtype = RMS_F32}};

typedef struct problem {
    call_kind kind;
    rms_shape shape;
    int64_t matrix_bytes;
    int set_count;
    rms_tensor *sets[MAX_SETS][MATRIX_COUNT]; /* NULL for a matrix that the kind lacks */
    cudaGraphExec_t graphs[OPERATION_COUNT];  /* each runs its operation once on every set */
} problem;

static rms_device *gpu;
static cudaStream_t stream;
static cudaEvent_t start_event, end_event;

static void exit_with(const char *message) {
    (void)fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static void check(rms_status status) {
    if (status != RMS_OK) exit_with(rms_last_error());
}

static void check_cuda(cudaError_t result) {
    if (result != cudaSuccess) exit_with(cudaGetErrorString(result));
}

/* --- The calls --- */

/* Sets the options that both directions have. Wan's norm is followed by SiLU. */
#define SET_MODEL_OPTIONS(args, work)                                                              \
    do {                                                                                           \
        if ((work)->kind.rank == TOKENS) {                                                         \
            (args).normalized_rank = 1;                                                            \
            (args).weight_offset = 1;                                                              \
        } else if ((work)->kind.rank == VIDEO) {                                                   \
            (args).channel_axis = 1;                                                               \
            (args).statistic = RMS_STATISTIC_L2_CLAMPED;                                           \
            (args).eps = 1e-12;                                                                    \
            (args).factor = sqrt((double)(work)->shape.dims[1]);                                   \
            (args).activation = RMS_ACTIVATION_SILU;                                               \
        }                                                                                          \
    } while (0)

static rms_status queue_forward(const problem *work, rms_tensor *const *set) {
    rms_forward_args args = rms_forward_defaults(set[X], set[WEIGHT], set[Y_OR_DX]);
    SET_MODEL_OPTIONS(args, work);
    args.bias = set[BIAS];
    args.residual = set[RESIDUAL_OR_DSUM];
    args.sum = set[SUM];
    args.early_rounding = work->kind.rounds_early ? work->kind.dtype : RMS_DTYPE_NONE;
    args.gate = set[GATE];
    args.gate_order = work->kind.gate_order;
    args.stream = stream;
    return rms_forward(&args);
}

static rms_status queue_backward(const problem *work, rms_tensor *const *set) {
    rms_backward_args args =
        rms_backward_defaults(set[X], set[WEIGHT], set[DY], set[Y_OR_DX], set[DWEIGHT]);
    SET_MODEL_OPTIONS(args, work);
    args.bias = set[BIAS];
    args.dbias = set[DBIAS];
    args.dsum = set[RESIDUAL_OR_DSUM];
    args.gate = set[GATE];
    args.dgate = set[DGATE];
    args.gate_order = work->kind.gate_order;
    args.stream = stream;
    return rms_backward(&args);
}

static void queue_on_every_set(const problem *work, operation timed) {
    for (int i = 0; i < work->set_count; i++) {
        rms_tensor *const *set = work->sets[i];
        if (timed == COPY) check(rms_tensor_copy(set[Y_OR_DX], set[X], stream));
        if (timed == FORWARD) check(queue_forward(work, set));
        if (timed == BACKWARD) check(queue_backward(work, set));
    }
}

/* How many matrices an operation reads or writes. */
static int matrices_moved(call_kind kind, operation timed) {
    if (timed == COPY) return 2;
    if (kind.is_per_token) return timed == FORWARD ? 4 : 6; /* backward does not read the bias */
    if (timed == FORWARD) return 2 + (kind.has_residual ? 2 : 0) + (kind.has_gate ? 1 : 0);
    return 3 + (kind.has_residual ? 1 : 0) + (kind.has_gate ? 2 : 0);
}

/* --- Making a problem --- */

static int64_t element_count(rms_shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) count *= shape.dims[axis];
    return count;
}

/* Each row is a window on one list of normal values, since drawing them all would take minutes. */
static rms_tensor *random_matrix(rms_dtype dtype, rms_shape shape, uint64_t seed) {
    int64_t length = 0, strides[RMS_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        length += shape.dims[axis];
        strides[axis] = 1;
    }
    rms_tensor *values = NULL, *windows = NULL, *matrix = NULL;
    check(rms_tensor_randn(gpu, dtype, RMS_SHAPE(length), seed, &values));
    check(rms_tensor_view(values, shape, strides, 0, &windows));
    check(rms_tensor_to(windows, NULL, RMS_DTYPE_NONE, &matrix));
    rms_tensor_release(windows);
    rms_tensor_release(values);
    return matrix;
}

static rms_shape shape_of(call_kind kind, rms_shape x, matrix_id id) {
    if (id < WEIGHT || kind.is_per_token) return x;
    return kind.rank == TOKENS ? RMS_SHAPE(x.dims[0], 1, x.dims[2]) : RMS_SHAPE(x.dims[1]);
}

static bool has_matrix(call_kind kind, matrix_id id) {
    if (id == RESIDUAL_OR_DSUM || id == SUM) return kind.has_residual;
    if (id == GATE || id == DGATE) return kind.has_gate;
    if (id == BIAS || id == DBIAS) return kind.rank == TOKENS;
    return true;
}

static int set_count_for(int64_t matrix_bytes) {
    const int64_t count = ROTATED_BYTES / matrix_bytes;
    if (count < 1) return 1;
    return count < MAX_SETS ? (int)count : MAX_SETS;
}

static cudaGraphExec_t capture(const problem *work, operation timed) {
    cudaGraph_t graph = NULL;
    cudaGraphExec_t runnable = NULL;
    check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    queue_on_every_set(work, timed);
    check_cuda(cudaStreamEndCapture(stream, &graph));
    check_cuda(cudaGraphInstantiate(&runnable, graph, 0));
    check_cuda(cudaGraphDestroy(graph));
    return runnable;
}

static problem make_problem(call_kind kind, rms_shape shape) {
    problem work = {.kind = kind, .shape = shape};
    work.matrix_bytes = element_count(shape) * rms_dtype_size(kind.dtype);
    work.set_count = set_count_for(work.matrix_bytes);
    for (matrix_id id = X; id < MATRIX_COUNT; id++) {
        if (!has_matrix(kind, id)) continue;
        rms_tensor *first = work.sets[0][id] =
            random_matrix(kind.dtype, shape_of(kind, shape, id), id);
        const bool rotates = id < WEIGHT || kind.is_per_token;
        for (int i = 1; i < work.set_count; i++) {
            if (rotates) {
                check(rms_tensor_to(first, NULL, RMS_DTYPE_NONE, &work.sets[i][id]));
            } else {
                work.sets[i][id] = rms_tensor_retain(first);
            }
        }
    }
    for (operation each = COPY; each < OPERATION_COUNT; each++)
        work.graphs[each] = capture(&work, each);
    return work;
}

static void release_problem(const problem *work) {
    for (operation each = COPY; each < OPERATION_COUNT; each++)
        check_cuda(cudaGraphExecDestroy(work->graphs[each]));
    for (int i = 0; i < work->set_count; i++) {
        for (matrix_id id = X; id < MATRIX_COUNT; id++) rms_tensor_release(work->sets[i][id]);
    }
}

/* --- Timing --- */

/* A graph takes the host's time out of short calls. A call so large that it has only one set needs
 * none, and is better off without: from 512 MiB on, a copy in a graph is a fifth slower. */
static void queue_round(const problem *work, operation timed) {
    if (work->set_count > 1) {
        check_cuda(cudaGraphLaunch(work->graphs[timed], stream));
    } else {
        queue_on_every_set(work, timed);
    }
}

static double microseconds_per_call(const problem *work, operation timed) {
    float milliseconds = 0;
    queue_round(work, timed); /* keeps the GPU busy while the timed round is queued */
    check_cuda(cudaEventRecord(start_event, stream));
    queue_round(work, timed);
    check_cuda(cudaEventRecord(end_event, stream));
    check_cuda(cudaStreamSynchronize(stream));
    check_cuda(cudaEventElapsedTime(&milliseconds, start_event, end_event));
    return milliseconds * 1e3 / work->set_count;
}

static int ascending(const void *a, const void *b) {
    const double left = *(const double *)a, right = *(const double *)b;
    if (left == right) return 0;
    return left < right ? -1 : 1;
}

typedef struct timing {
    double median, spread; /* in µs; the spread is half of the interquartile range */
    double gb_per_second;
} timing;

static timing summarize(double times[ROUNDS], int64_t bytes_moved) {
    qsort(times, ROUNDS, sizeof *times, ascending);
    return (timing){.median = times[ROUNDS / 2],
                    .spread = (times[3 * ROUNDS / 4] - times[ROUNDS / 4]) / 2,
                    .gb_per_second = (double)bytes_moved / times[ROUNDS / 2] / 1e3};
}

/* The operations take turns, so that a drift of the GPU's clock affects them all alike. */
static void print_table_row(call_kind kind, rms_shape shape, const char *shape_text) {
    const problem work = make_problem(kind, shape);
    double times[OPERATION_COUNT][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (operation each = COPY; each < OPERATION_COUNT; each++)
            times[each][round] = microseconds_per_call(&work, each);
    }

    const timing copy = summarize(times[COPY], matrices_moved(kind, COPY) * work.matrix_bytes);
    printf("| %s | %s | %.0f |", shape_text, kind.name, copy.gb_per_second);
    for (operation each = FORWARD; each <= BACKWARD; each++) {
        const timing norm = summarize(times[each], matrices_moved(kind, each) * work.matrix_bytes);
        printf(" %.1f ± %.1f | %.2f |", norm.median, norm.spread,
               norm.gb_per_second / copy.gb_per_second);
    }
    printf("\n");
    (void)fflush(stdout);
    release_problem(&work);
}

static rms_shape parse_shape(char *text) {
    static const char usage[] = "a shape is ROWSxWIDTH, BxTxC or BxCxTxHxW, such as 8192x4096";
    int64_t room = INT64_MAX / 32; /* so that counts of bytes cannot overflow */
    rms_shape shape = {0};
    do {
        const int64_t size = strtoll(text, &text, 10);
        if (size < 1 || size > room || shape.rank == VIDEO) exit_with(usage);
        room /= size;
        shape.dims[shape.rank++] = size;
    } while (*text++ == 'x');
    const bool has_known_rank = shape.rank == MATRIX || shape.rank == TOKENS || shape.rank == VIDEO;
    if (text[-1] || !has_known_rank) exit_with(usage);
    return shape;
}

int main(int argc, char **argv) {
    check(rms_device_open(BACKEND_NAME, &gpu));
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check_cuda(cudaEventCreate(&start_event));
    check_cuda(cudaEventCreate(&end_event));
    printf("%s\n\n| shape | kind | copy, GB/s | forward, µs | of copy | backward, µs | of copy |\n"
           "|---|---|---|---|---|---|---|\n",
           rms_device_get_info(gpu)->description);
    for (int i = 1; i < argc; i++) {
        const rms_shape shape = parse_shape(argv[i]);
        for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
            if (kinds[k].rank == shape.rank) print_table_row(kinds[k], shape, argv[i]);
        }
    }
    rms_device_release(gpu);
    return EXIT_SUCCESS;
}
