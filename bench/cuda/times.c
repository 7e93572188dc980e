/* Times the cuda backend beside the device's copy, and prints a Markdown table. It needs no peer.
 * Arguments are shapes, as ROWSxWIDTH. docs/performance.md describes the method. */
#include <cuda_runtime_api.h>
#include <inttypes.h>
#include <rmsnorm/rmsnorm.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 15, MOST_SETS = 32, ROTATED_BYTES = 512 << 20 };
enum { X, DY, RESIDUAL_OR_DSUM, Y_OR_DX, SUM, GATE, DGATE, MATRICES };
typedef enum side { COPY, FORWARD, BACKWARD, SIDES } side;

typedef struct kind {
    const char *name;
    rms_dtype dtype;
    bool rounds_early, residual, gated;
    rms_gate_order gate_order;
} kind;

typedef struct problem {
    kind kind;
    int sets;
    rms_tensor *matrices[MOST_SETS][MATRICES], *weight, *dweight;
} problem;

static rms_device *gpu;
static cudaStream_t stream;
static cudaEvent_t started, ended;

static void stop(const char *cause) {
    (void)fprintf(stderr, "%s\n", cause);
    exit(EXIT_FAILURE);
}

static void ours(rms_status status) {
    if (status != RMS_OK) stop(rms_last_error());
}

static void cuda(cudaError_t result) {
    if (result != cudaSuccess) stop(cudaGetErrorString(result));
}

/* Each row is a window on one list of normal values: drawing them all would take minutes. */
static rms_tensor *random_matrix(rms_dtype dtype, int64_t rows, int64_t width, uint64_t seed) {
    rms_tensor *values = NULL, *windows = NULL, *matrix = NULL;
    ours(rms_tensor_randn(gpu, dtype, RMS_SHAPE(rows + width), seed, &values));
    ours(rms_tensor_view(values, RMS_SHAPE(rows, width), (int64_t[]){1, 1}, 0, &windows));
    ours(rms_tensor_to(windows, NULL, RMS_DTYPE_NONE, &matrix));
    rms_tensor_release(windows);
    rms_tensor_release(values);
    return matrix;
}

static problem make_problem(kind what, int64_t rows, int64_t width) {
    const int64_t sets = ROTATED_BYTES / (rows * width * rms_dtype_size(what.dtype));
    problem made = {.kind = what, .sets = sets < 1 ? 1 : sets > MOST_SETS ? MOST_SETS : (int)sets};
    ours(rms_tensor_randn(gpu, what.dtype, RMS_SHAPE(width), MATRICES, &made.weight));
    ours(rms_tensor_empty(gpu, what.dtype, RMS_SHAPE(width), &made.dweight));
    for (int role = 0; role < MATRICES; role++) {
        if (!what.residual && (role == RESIDUAL_OR_DSUM || role == SUM)) continue;
        if (!what.gated && (role == GATE || role == DGATE)) continue;
        made.matrices[0][role] = random_matrix(what.dtype, rows, width, (uint64_t)role);
        for (int set = 1; set < made.sets; set++)
            ours(rms_tensor_to(made.matrices[0][role], NULL, RMS_DTYPE_NONE,
                               &made.matrices[set][role]));
    }
    return made;
}

static void release_problem(const problem *work) {
    for (int i = 0; i < work->sets * MATRICES; i++)
        rms_tensor_release(work->matrices[i / MATRICES][i % MATRICES]);
    rms_tensor_release(work->weight);
    rms_tensor_release(work->dweight);
}

static rms_status call(const problem *work, side which, rms_tensor *const *t) {
    if (which == COPY) return rms_tensor_copy(t[Y_OR_DX], t[X], stream);
    if (which == FORWARD) {
        rms_forward_args args = rms_forward_defaults(t[X], work->weight, t[Y_OR_DX]);
        args.residual = t[RESIDUAL_OR_DSUM];
        args.sum = t[SUM];
        args.early_rounding = work->kind.rounds_early ? work->kind.dtype : RMS_DTYPE_NONE;
        args.gate = t[GATE];
        args.gate_order = work->kind.gate_order;
        args.stream = stream;
        return rms_forward(&args);
    }
    rms_backward_args args =
        rms_backward_defaults(t[X], work->weight, t[DY], t[Y_OR_DX], work->dweight);
    args.dsum = t[RESIDUAL_OR_DSUM];
    args.gate = t[GATE];
    args.dgate = t[DGATE];
    args.gate_order = work->kind.gate_order;
    args.stream = stream;
    return rms_backward(&args);
}

static cudaGraphExec_t capture(const problem *work, side which) {
    cudaGraph_t graph = NULL;
    cudaGraphExec_t runnable = NULL;
    cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int set = 0; set < work->sets; set++) ours(call(work, which, work->matrices[set]));
    cuda(cudaStreamEndCapture(stream, &graph));
    cuda(cudaGraphInstantiate(&runnable, graph, 0));
    cuda(cudaGraphDestroy(graph));
    return runnable;
}

/* A graph takes the host's time out of short calls. A call on a tensor so large that there is only
 * one set needs none. And a graph's copy is a fifth slower from 512 MiB on, though not below that.
 */
static void run_side(const problem *work, side which, cudaGraphExec_t graph) {
    if (work->sets > 1) {
        cuda(cudaGraphLaunch(graph, stream));
    } else {
        ours(call(work, which, work->matrices[0]));
    }
}

static double microseconds_per_call(const problem *work, side which, cudaGraphExec_t graph) {
    float milliseconds = 0;
    run_side(work, which, graph); /* keeps the GPU busy while the timed one is queued */
    cuda(cudaEventRecord(started, stream));
    run_side(work, which, graph);
    cuda(cudaEventRecord(ended, stream));
    cuda(cudaStreamSynchronize(stream));
    cuda(cudaEventElapsedTime(&milliseconds, started, ended));
    return milliseconds * 1e3 / work->sets;
}

static int ascending(const void *a, const void *b) {
    const double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static void measure(kind what, int64_t rows, int64_t width) {
    const problem work = make_problem(what, rows, width);
    cudaGraphExec_t graphs[SIDES];
    double times[SIDES][ROUNDS];
    for (side each = 0; each < SIDES; each++) graphs[each] = capture(&work, each);
    for (int round = 0; round < ROUNDS; round++)
        for (side each = 0; each < SIDES; each++)
            times[each][round] = microseconds_per_call(&work, each, graphs[each]);

    const double bytes = (double)(rows * width * rms_dtype_size(what.dtype));
    const int passes[SIDES] = {2, 2 + 2 * what.residual + what.gated,
                               3 + what.residual + 2 * what.gated};
    double rates[SIDES];
    printf("| %" PRId64 "x%" PRId64 " | %s |", rows, width, what.name);
    for (side each = 0; each < SIDES; each++) {
        double *sorted = times[each];
        qsort(sorted, ROUNDS, sizeof *sorted, ascending);
        rates[each] = passes[each] * bytes / sorted[ROUNDS / 2];
        if (each == COPY) {
            printf(" %.0f |", rates[COPY] / 1e3);
        } else {
            printf(" %.1f ± %.1f | %.2f |", sorted[ROUNDS / 2],
                   (sorted[3 * ROUNDS / 4] - sorted[ROUNDS / 4]) / 2, rates[each] / rates[COPY]);
        }
        cuda(cudaGraphExecDestroy(graphs[each]));
    }
    printf("\n");
    (void)fflush(stdout);
    release_problem(&work);
}

int main(int argc, char **argv) {
    static const kind kinds[] = {
        {"bf16", .dtype = RMS_BF16},
        {"f32", .dtype = RMS_F32},
        {"Llama", RMS_BF16, .rounds_early = true, .residual = true},
        {"Qwen3-Next", RMS_BF16, .rounds_early = true, .gated = true, .gate_order = RMS_GATE_AFTER},
        {"Mamba2", RMS_BF16, .rounds_early = true, .gated = true, .gate_order = RMS_GATE_BEFORE}};
    ours(rms_device_open(BACKEND_NAME, &gpu));
    cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    cuda(cudaEventCreate(&started));
    cuda(cudaEventCreate(&ended));
    printf("%s\n\n| shape | kind | copy, GB/s | forward, µs | of copy | backward, µs | of copy |\n"
           "|---|---|---|---|---|---|---|\n",
           rms_device_get_info(gpu)->description);
    for (int i = 1; i < argc; i++) {
        char *rest = NULL;
        const int64_t rows = strtoll(argv[i], &rest, 10);
        const int64_t width = *rest == 'x' ? strtoll(rest + 1, &rest, 10) : 0;
        if (*rest || rows < 1 || width < 1 || rows > INT64_MAX / 8 / width)
            stop("a shape is ROWSxWIDTH, such as 8192x4096");
        for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) measure(kinds[k], rows, width);
    }
    rms_device_release(gpu);
    return EXIT_SUCCESS;
}
