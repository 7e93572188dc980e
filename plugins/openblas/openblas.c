/* RMSNorm in f32 and f64 on OpenBLAS, and an example of a backend that uses a library, scratch and
 * threads.
 *
 * BLAS takes the dot products and adds up dweight. It has no elementwise product, so those are
 * plain loops. It would use only one thread for a row, so the rows are cut into blocks, and threads
 * of our own take one block after another.
 *
 * Those threads end with each call. A pool, such as OpenMP's, would be quicker to wake. But the
 * child of a fork would inherit it without its threads, and the program's own OpenMP code would
 * then hang. */
#include <cblas.h>
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <rmsnorm/plugin.h>
#include <stdatomic.h>

/* BLAS gets a row in chunks of this many elements. Its sizes have only 32 bits, and past 10,000
 * elements it would start threads that compete with ours. */
enum { CHUNK = 8192 };

/* With less work than this, another block or thread costs more than it saves. */
enum { MIN_ELEMENTS_PER_BLOCK = 16384, MIN_ELEMENTS_PER_THREAD = 131072 };

enum { MAX_THREADS = 64 };

/* A cache line holds this many floats. */
enum { FLOATS_PER_LINE = 16 };

/* On x86-64, the loops are compiled twice, and the loader picks the best copy that can run. */
#ifdef __x86_64__
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif

/* The functions of OpenBLAS that we use. load_blas fills these in. */
static struct {
    __typeof__(cblas_sdot) *dot_float;
    __typeof__(cblas_ddot) *dot_double;
    __typeof__(cblas_saxpy) *axpy_float;
    __typeof__(cblas_daxpy) *axpy_double;
    __typeof__(openblas_get_num_threads) *thread_count;
    __typeof__(openblas_get_config) *config;
} blas;

/* One for each of OpenBLAS's threads. It is fixed while the device is open, because scratch_size
 * and backward must agree on the blocks. */
static int max_blocks;

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

/* --- Blocks --- */

/* A block is a run of consecutive rows, with its own partial sum of dweight. */
static int64_t block_count(const rms_call *call) {
    const int64_t worthwhile = call->rows * call->width / MIN_ELEMENTS_PER_BLOCK;
    return worthwhile < 2 ? 1 : min(min(worthwhile, call->rows), max_blocks);
}

/* The sizes of the blocks differ by at most one row. One past the last block gives call->rows. */
static int64_t first_row(const rms_call *call, int64_t block) {
    const int64_t blocks = block_count(call);
    return call->rows / blocks * block + min(block, call->rows % blocks);
}

/* In backward, each block has two rows of scratch: its partial sum of dweight, and then g. */
enum { SCRATCH_ROWS_PER_BLOCK = 2 };

/* In elements. The rows are padded, so that no two threads write to the same cache line. */
static int64_t scratch_row_stride(const rms_call *call) {
    return (call->width / FLOATS_PER_LINE + 1) * FLOATS_PER_LINE;
}

/* --- The kernels for each dtype --- */

typedef void (*block_kernel)(const rms_call *call, int64_t block);

typedef struct kernel_table {
    block_kernel forward, backward;
    void (*sum_dweight)(const rms_call *call);
} kernel_table;

#define REAL float
#define TYPED(name) name##_float
#include "kernels.h"

#define REAL double
#define TYPED(name) name##_double
#include "kernels.h"

/* Returns NULL for a dtype that the device does not declare, which the core never sends. */
static const kernel_table *kernels_for(rms_dtype dtype) {
    switch (dtype) {
    case RMS_F32: return &kernels_float;
    case RMS_F64: return &kernels_double;
    default: return NULL;
    }
}

/* --- Threads --- */

typedef struct block_queue {
    const rms_call *call;
    block_kernel kernel;
    _Atomic int64_t next_block;
} block_queue;

static void *run_blocks(void *shared) {
    block_queue *queue = shared;
    for (;;) {
        const int64_t block = atomic_fetch_add(&queue->next_block, 1);
        if (block >= block_count(queue->call)) return NULL;
        queue->kernel(queue->call, block);
    }
}

/* The caller takes blocks too, so a thread that cannot start leaves no work undone. */
static void for_each_block(const rms_call *call, block_kernel kernel) {
    block_queue queue = {.call = call, .kernel = kernel};
    const int64_t threads =
        min(block_count(call), call->rows * call->width / MIN_ELEMENTS_PER_THREAD);
    pthread_t workers[MAX_THREADS];
    int started = 0, cancel_state;
    /* pthread_join is a cancellation point, and the workers use this stack frame. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while (started + 1 < threads &&
           pthread_create(&workers[started], NULL, run_blocks, &queue) == 0)
        started++;
    run_blocks(&queue);
    for (int i = 0; i < started; i++) pthread_join(workers[i], NULL);
    pthread_setcancelstate(cancel_state, NULL);
}

/* --- The slots --- */

static rms_status forward(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    for_each_block(call, kernels_for(call->x->dtype)->forward);
    return RMS_OK;
}

static rms_status backward(void *state, const rms_call *call, rms_error *error) {
    (void)state;
    /* dweight is exempt from RMS_FEATURE_MIXED_DTYPES, so an f32 call may still have an f64 one. */
    if (call->dweight && call->dweight->dtype != call->x->dtype)
        return rms_fail(error, RMS_ERROR_UNSUPPORTED,
                        "dweight is f64 and x is f32; give dweight x's dtype");
    const kernel_table *kernels = kernels_for(call->x->dtype);
    for_each_block(call, kernels->backward);
    if (call->dweight) kernels->sum_dweight(call);
    return RMS_OK;
}

static int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    if (call->direction == RMS_FORWARD) return 0;
    const int64_t row_bytes = scratch_row_stride(call) * rms_dtype_size(call->x->dtype);
    return block_count(call) * SCRATCH_ROWS_PER_BLOCK * row_bytes;
}

/* ISO C cannot convert dlsym's result to a function pointer, so this copies its bytes. */
static bool load_symbol(void *library, const char *name, void *function_pointer) {
    void *address = dlsym(library, name);
    memcpy(function_pointer, &address, sizeof address);
    return address != NULL;
}

/* OpenBLAS starts its threads as it loads. Were it linked, they would start in every process that
 * merely reads this plugin's priority. It stays loaded from here on. */
static rms_status load_blas(rms_error *error) {
    void *library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
    const bool found = library && load_symbol(library, "cblas_sdot", &blas.dot_float) &&
                       load_symbol(library, "cblas_ddot", &blas.dot_double) &&
                       load_symbol(library, "cblas_saxpy", &blas.axpy_float) &&
                       load_symbol(library, "cblas_daxpy", &blas.axpy_double) &&
                       load_symbol(library, "openblas_get_num_threads", &blas.thread_count) &&
                       load_symbol(library, "openblas_get_config", &blas.config);
    if (!found)
        return rms_fail(error, RMS_ERROR_UNAVAILABLE, "cannot load OpenBLAS: %s", dlerror());
    return RMS_OK;
}

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index, (void)state;
    const bool is_loaded = blas.config != NULL; /* load_blas sets that one last */
    const rms_status status = is_loaded ? RMS_OK : load_blas(error);
    if (status != RMS_OK) return status;
    max_blocks = (int)min(blas.thread_count(), MAX_THREADS);
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F64;
    (void)snprintf(info->description, sizeof info->description, "%s", blas.config());
    return RMS_OK;
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    (void)host_abi_version; /* the core itself refuses another major version */
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = "openblas",
        .description = "OpenBLAS dot products, with threads over the rows",
        .priority = 0, /* used only when asked for by name */
        .memory = RMS_MEMORY_HOST,
        .open = open_device,
        .forward = forward,
        .backward = backward,
        .scratch_size = scratch_size,
    };
    return &backend;
}
