/* RMSNorm in f32 and f64 on OpenBLAS. BLAS takes the dot products and adds up dweight. It has no
 * elementwise product, so those are plain loops, and it runs one row on one thread, so threads of
 * our own share out the rows.
 *
 * Those threads end with each call. A pool, such as OpenMP's, would be quicker to wake, but the
 * child of a fork would inherit it without its threads, and hang in the program's own OpenMP code.
 */
#include <cblas.h>
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <rmsnorm/plugin.h>
#include <stdatomic.h>

/* BLAS gets a row in pieces. So any width is right, although its sizes have 32 bits, and its own
 * threads, which join in past 10,000 elements, do not compete with ours. */
enum { PIECE = 8192 };
enum { ELEMENTS_WORTH_A_BLOCK = 16384, ELEMENTS_WORTH_A_THREAD = 131072, MOST_BLOCKS = 64 };

#ifdef __x86_64__
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif

static struct {
    __typeof__(cblas_sdot) *dot_float;
    __typeof__(cblas_ddot) *dot_double;
    __typeof__(cblas_saxpy) *axpy_float;
    __typeof__(cblas_daxpy) *axpy_double;
    __typeof__(openblas_get_num_threads) *thread_count;
    __typeof__(openblas_get_config) *config;
} blas;

static int most_blocks; /* fixed while the device is open: scratch_size and backward must agree */

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/* A block is a run of consecutive rows, with its own partial sum of dweight. */
static int64_t block_count(const rms_call *call) {
    const int64_t worthwhile = call->rows * call->width / ELEMENTS_WORTH_A_BLOCK;
    return worthwhile < 2 ? 1 : smaller(smaller(worthwhile, call->rows), most_blocks);
}

static int64_t first_row(const rms_call *call, int64_t block) {
    const int64_t blocks = block_count(call);
    return call->rows / blocks * block + smaller(block, call->rows % blocks);
}

/* Backward's two rows of scratch for a block, padded so that threads share no cache line. */
static int64_t scratch_pitch(const rms_call *call) { return (call->width / 16 + 1) * 16; }

#define REAL float
#define TYPED(name) name##_float
#include "kernels.h"

#define REAL double
#define TYPED(name) name##_double
#include "kernels.h"

typedef struct block_queue {
    const rms_call *call;
    void (*kernel)(const rms_call *, int64_t block);
    _Atomic int64_t next_block;
} block_queue;

static void *run_blocks(void *shared) {
    block_queue *queue = shared;
    for (int64_t block; (block = queue->next_block++) < block_count(queue->call);)
        queue->kernel(queue->call, block);
    return NULL;
}

/* The caller takes blocks too, so a thread that cannot start leaves no work undone. */
static void for_each_block(const rms_call *call, void (*kernel)(const rms_call *, int64_t)) {
    block_queue queue = {call, kernel, 0};
    const int64_t threads =
        smaller(block_count(call), call->rows * call->width / ELEMENTS_WORTH_A_THREAD);
    pthread_t helpers[MOST_BLOCKS];
    int started = 0, cancel_state;
    /* pthread_join is a cancellation point, and the helpers use this stack frame. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while (started + 1 < threads &&
           pthread_create(&helpers[started], NULL, run_blocks, &queue) == 0)
        started++;
    run_blocks(&queue);
    while (started > 0) pthread_join(helpers[--started], NULL);
    pthread_setcancelstate(cancel_state, NULL);
}

static rms_status forward(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    for_each_block(call, call->x->dtype == RMS_F64 ? forward_double : forward_float);
    return RMS_OK;
}

static rms_status backward(void *state, const rms_call *call, rms_error *error) {
    (void)state;
    const bool wide = call->x->dtype == RMS_F64;
    if (call->dweight && call->dweight->dtype != call->x->dtype)
        return rms_fail(error, RMS_ERROR_UNSUPPORTED, "dweight must have x's dtype");
    for_each_block(call, wide ? backward_double : backward_float);
    if (call->dweight) (wide ? add_partials_double : add_partials_float)(call);
    return RMS_OK;
}

static int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    if (call->direction == RMS_FORWARD) return 0;
    return block_count(call) * 2 * scratch_pitch(call) * rms_dtype_size(call->x->dtype);
}

static bool find(void *library, const char *name, void *function_pointer) {
    void *address = dlsym(library, name);
    memcpy(function_pointer, &address, sizeof address);
    return address != NULL;
}

/* OpenBLAS starts its threads as it loads. Were it linked, they would start in every process that
 * merely reads this plugin's priority. It stays loaded from here on. */
static rms_status load_blas(rms_error *error) {
    void *library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
    const bool found = library && find(library, "cblas_sdot", &blas.dot_float) &&
                       find(library, "cblas_ddot", &blas.dot_double) &&
                       find(library, "cblas_saxpy", &blas.axpy_float) &&
                       find(library, "cblas_daxpy", &blas.axpy_double) &&
                       find(library, "openblas_get_num_threads", &blas.thread_count) &&
                       find(library, "openblas_get_config", &blas.config);
    if (!found)
        return rms_fail(error, RMS_ERROR_UNAVAILABLE, "cannot load OpenBLAS: %s", dlerror());
    return RMS_OK;
}

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index, (void)state;
    const rms_status status = blas.config ? RMS_OK : load_blas(error);
    if (status != RMS_OK) return status;
    most_blocks = (int)smaller(blas.thread_count(), MOST_BLOCKS);
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F64;
    (void)snprintf(info->description, sizeof info->description, "%s", blas.config());
    return RMS_OK;
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    (void)host_abi_version;
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = "openblas",
        .description = "OpenBLAS dot products, with threads over the rows",
        .priority = 0,
        .memory = RMS_MEMORY_HOST,
        .open = open_device,
        .forward = forward,
        .backward = backward,
        .scratch_size = scratch_size,
    };
    return &backend;
}
