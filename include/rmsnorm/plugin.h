/* The plugin ABI: all that a backend includes. It links nothing of ours.
 *
 * A backend is a shared object named rmsnorm-NAME.so that exports rms_plugin_entry. That returns a
 * vtable, whose function pointers are called slots. A backend for the host's memory, which is the
 * CPU's, need only fill in open and forward. docs/reference/plugins.md walks through it.
 *
 * Structs that start with `size` grow only at the end. A later option comes with a feature bit,
 * and a device that does not declare the bit never gets a call that uses the option.
 *
 * A slot that fails returns rms_fail(...). It never aborts, exits or prints. No pointer that a
 * slot receives outlives the slot, other than the buffers of work that it queued on a stream. */
#ifndef RMSNORM_PLUGIN_H
#define RMSNORM_PLUGIN_H

#include <stdarg.h>
#include <stdio.h>

#include "scalar.h"
#include "types.h"

RMS_BEGIN_DECLS

#define RMS_ABI_MAJOR 1U
#define RMS_ABI_MINOR 2U
#define RMS_ABI_VERSION (RMS_ABI_MAJOR << 16 | RMS_ABI_MINOR)

#define RMS_OUTER_RANK 3 /* the rows of a call lie along this many axes */
#define RMS_SCRATCH_ALIGNMENT 256

typedef struct rms_error {
    char message[512];
} rms_error;

/* One tensor of a call, as rows of adjacent elements. A row is aligned only to the size of one
 * element, and the memory between rows must not be touched. rms_row finds a row.
 *
 * There is one stride for each of the call's `outer` axes. A stride of 0 means that the operand is
 * broadcast over that axis. The weight is broadcast over all of them, unless it is modulated. */
typedef struct rms_operand {
    rms_buffer buffer;
    rms_dtype dtype;
    int64_t strides[RMS_OUTER_RANK]; /* in elements; may be negative */
    /* Since ABI 1.2: from one element of a row to the next. It is 1, unless the device
     * declares RMS_FEATURE_CHANNELS_FIRST: see takes_channels_first. */
    int64_t element_stride;
} rms_operand;

/* One call, which the core has checked. For each row, with scale = weight + weight_offset:
 *
 *   forward   sum = x + residual, rounded to its dtype, and used in place of x from here on
 *             rstd = 1 / sqrt(mean(x²) + eps)
 *             x_hat = x * rstd
 *             y = early_rounding(x_hat) * scale
 *   backward  g = dy * scale
 *             dx = (g - x_hat * mean(g * x_hat)) * rstd + dsum
 *             dweight = the sum of dy * x_hat over all rows
 *
 * docs/reference/numerics.md adds the other options to that.
 *
 * An operand that the call lacks is NULL. y, sum, dx and dgate may each be exactly one of the
 * inputs of their shape, so read element i of every input before writing element i of any output.
 * No other two operands share an element if one of them is an output. */
typedef struct rms_call {
    uint32_t size;
    rms_direction direction;
    int64_t rows;                  /* at least 1: the product of `outer` */
    int64_t width;                 /* at least 1 */
    int64_t outer[RMS_OUTER_RANK]; /* the rows' axes, last fastest; often {1, 1, rows} */
    double eps;                    /* finite and not negative */
    void *stream;                  /* the caller's native stream; NULL is the default one */
    rms_buffer scratch;            /* this call's alone; aligned, with unknown content */
    int64_t scratch_size;          /* in bytes: what the scratch_size slot asked for */

    const rms_operand *x;
    const rms_operand *weight;  /* NULL in the without_affine slots, and only there */
    const rms_operand *y;       /* forward */
    const rms_operand *dy;      /* backward */
    const rms_operand *dx;      /* backward; NULL if it is not wanted */
    const rms_operand *dweight; /* backward; NULL if it is not wanted. It is f32, or f64
                                   where any operand is f64; but see rounds_dweight */
    bool accumulate;            /* add to what dweight and dbias hold */

    rms_dtype early_rounding;    /* RMS_FEATURE_EARLY_ROUNDING: f16 or bf16; else NONE */
    double weight_offset;        /* RMS_FEATURE_WEIGHT_OFFSET; else 0 */
    const rms_operand *residual; /* RMS_FEATURE_RESIDUAL, forward; always with sum */
    const rms_operand *sum;
    const rms_operand *dsum; /* RMS_FEATURE_RESIDUAL, backward; only with dx */

    /* Since ABI 1.1. A backend that reads these must decline an older core: see rms_plugin_entry.
     */
    int64_t rows_before, rows_after; /* the rows in earlier and later pieces: see takes_pieces */
    const rms_operand *gate;         /* RMS_FEATURE_GATE, as are the next four */
    const rms_operand *dgate;        /* backward; NULL if it is not wanted */
    rms_gate_order gate_order;
    rms_activation gate_activation;
    rms_dtype gate_rounding; /* forward: round the weighted value to this before a gate after it */
    int64_t groups;          /* RMS_FEATURE_GROUPS: divides the width; else 1 */

    /* Since ABI 1.2. A call that has a gate has no bias, factor, activation or exact sum. */
    const rms_operand *bias;  /* RMS_FEATURE_BIAS, as are the next two; it needs no weight */
    const rms_operand *dbias; /* backward; NULL if it is not wanted; otherwise like dweight */
    rms_dtype bias_rounding;  /* forward: round the weighted value to this before the bias */
    rms_statistic statistic;  /* RMS_FEATURE_L2; else RMS_STATISTIC_RMS */
    double factor;            /* RMS_FEATURE_FACTOR; 0 means that there is none */
    rms_output_activation activation; /* RMS_FEATURE_ACTIVATION, as is the next */
    rms_dtype activation_rounding;    /* forward: round the activation's argument to this */
    /* The rows fall into samples of so many consecutive rows, which are those of the last few outer
     * axes. The weight, the bias, dweight and dbias each have one row for a sample, which rms_row
     * finds from any row of that sample. Each sample is summed as if it were a call by itself.
     * Without RMS_FEATURE_MODULATION, and in a piece of a larger sum, there is only one sample. */
    int64_t sample_rows;
    /* RMS_FEATURE_EXACT_SUM: normalize the sum as it was before its rounding. This is set only if
     * `sum` has a narrower dtype than the one that it is added in. */
    bool exact_sum;
} rms_call;

/* One side of a copy. */
typedef struct rms_strided {
    rms_buffer buffer;
    rms_dtype dtype;
    int64_t strides[RMS_MAX_RANK]; /* in elements; may be negative, and zero in a source */
} rms_strided;

/* A copy within one device. The sides share no element. Conversion rounds to nearest even. */
typedef struct rms_copy {
    uint32_t size;
    int32_t rank;                /* at least 1 */
    int64_t shape[RMS_MAX_RANK]; /* each at least 1 */
    rms_strided source;          /* f32, or a dtype that the device declares */
    rms_strided target;          /* likewise */
    void *stream;
} rms_copy;

/* `state` is what open stored. Unless its comment says otherwise, a slot may run on many threads
 * at once. A host backend finishes its work before it returns; a device backend queues it on the
 * stream, and in forward, backward, copy and fill neither allocates nor waits. */
typedef struct rms_backend {
    uint32_t size;           /* sizeof(rms_backend) */
    uint32_t abi_version;    /* RMS_ABI_VERSION */
    const char *name;        /* the NAME of the file: lower-case letters, digits, '-' and '_' */
    const char *description; /* one line for people, or NULL */
    int32_t priority;        /* cpu has 100. `auto` tries the highest first, and skips 0 */
    rms_memory memory;       /* RMS_MEMORY_HOST, or the kind that allocate returns */

    /* Required. Fills in `info`, with at least one dtype, and may store a state. Never runs beside
     * another open or close, and not again for this index before its close. */
    rms_status (*open)(int32_t index, rms_device_info *info, void **state, rms_error *error);
    /* Required. It may refuse a call, before writing, with RMS_ERROR_UNSUPPORTED. The core may cut
     * a call into pieces, so a backend that takes the first piece must take the others. */
    rms_status (*forward)(void *state, const rms_call *call, rms_error *error);
    /* Like forward, but optional since ABI 1.2. A backend without it is forward-only: the core
     * refuses each backward call, and `auto` prefers any other backend that can use the memory. */
    rms_status (*backward)(void *state, const rms_call *call, rms_error *error);

    /* Optional. Where one is NULL, the core passes a weight of ones to forward or backward. */
    rms_status (*forward_without_affine)(void *state, const rms_call *call, rms_error *error);
    rms_status (*backward_without_affine)(void *state, const rms_call *call, rms_error *error);
    /* Optional. Runs once, after every buffer of the device is freed. */
    void (*close)(void *state);
    /* Optional; NULL means one device. If there is none, fail and say why. Like open, it never runs
     * beside another open or close. */
    rms_status (*device_count)(int32_t *count, rms_error *error);
    /* Optional; NULL means no scratch. Returns the bytes of scratch that the call needs. The call's
     * buffers are not final yet, so the answer must hold wherever they lie. */
    int64_t (*scratch_size)(void *state, const rms_call *call);

    /* Required of a backend whose memory is not the host's, and unused otherwise. */
    /* `bytes` is at least 1. The memory is aligned to RMS_SCRATCH_ALIGNMENT. */
    rms_status (*allocate)(void *state, int64_t bytes, void **handle, rms_error *error);
    /* Work that uses the buffer may still be queued, and must stay right. */
    void (*free)(void *state, void *handle);
    /* Both take their turn on the stream, and are done with `host` when they return. */
    rms_status (*upload)(void *state, rms_buffer target, const void *host, int64_t bytes,
                         void *stream, rms_error *error);
    rms_status (*download)(void *state, void *host, rms_buffer source, int64_t bytes, void *stream,
                           rms_error *error);
    rms_status (*copy)(void *state, const rms_copy *copy, rms_error *error);
    /* Waits for the stream's work, and reports its failure. */
    rms_status (*synchronize)(void *state, void *stream, rms_error *error);
    /* Set this if handles are objects, as in OpenCL or Vulkan, and not addresses. The core then
     * assumes that two different handles never overlap. */
    bool opaque_handles;

    /* Optional, for device memory, since ABI 1.1. Queues a copy whose source is `value` everywhere;
     * `copy->source` means nothing. Where it is NULL, the core uploads a source for `copy` the
     * first time, and waits for that, so a graph cannot capture the first fill. */
    rms_status (*fill)(void *state, const rms_copy *copy, float value, rms_error *error);
    /* Optional, since ABI 1.1. Set this to get a large strided backward with a dweight or dbias as
     * several calls, each on a piece of the rows, so that the core need not pack it whole. The
     * pieces come in order, and `rows_before` and `rows_after` count the rows of the others. They
     * share one scratch, which keeps its content between them, and the last one writes the sums. */
    bool takes_pieces;

    /* Optional, for device memory, since ABI 1.1. */
    /* These make and destroy a stream whose work is not ordered with that of the default stream.
     * The core waits for a stream before it destroys it. */
    rms_status (*create_stream)(void *state, void **stream, rms_error *error);
    void (*destroy_stream)(void *state, void *stream);
    /* Only for `rmsnorm conform`, which cannot see what a slot does with a stream without them.
     * Work that is queued after a hold waits, until another thread releases it. */
    rms_status (*hold_stream)(void *state, void *stream, void **hold, rms_error *error);
    void (*release_hold)(void *state, void *hold);
    /* Like open, but on the device and in the context of the application's `stream`, which becomes
     * the default stream. It may run many times, and each state is closed by itself. */
    rms_status (*adopt)(void *stream, rms_device_info *info, void **state, rms_error *error);

    /* Optional, since ABI 1.2. dweight and dbias may then also be f16 or bf16, if the device
     * declares that dtype. The backend computes it in f32, adds the old value to accumulate, and
     * rounds once. Otherwise the core converts it with a separate copy, which costs a GPU one more
     * kernel. */
    bool rounds_dweight;

    /* Optional, since ABI 1.2. An operand is channels-first if its rows are adjacent and its
     * elements are strided, as the pixels and the channels of an image are. Its last stride is then
     * 1, and its `element_stride` is not. A device that declares RMS_FEATURE_CHANNELS_FIRST gets
     * such operands of x's shape as they are, if no other one needs packing. With this slot, it may
     * decline a call, and the core then packs them. The answer must not depend on where the buffers
     * lie. */
    bool (*takes_channels_first)(void *state, const rms_call *call);
} rms_backend;

/* The one export. Returns a constant vtable, or NULL to decline a core of this version. `auto`
 * loads every plugin to read its priority, so loading and this call must be cheap: start toolkits
 * in open. To link a backend statically, rename this with -D and pass it to rms_backend_register.
 */
RMS_EXPORT const rms_backend *rms_plugin_entry(uint32_t host_abi_version);

/* Writes the cause into `error` and returns `status`. */
RMS_PRINTF(3)
static inline rms_status rms_fail(rms_error *error, rms_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return status;
}

/* For buffers whose handle is an address. */
static inline void *rms_address(rms_buffer buffer) { return (char *)buffer.handle + buffer.offset; }

/* Where one row of an operand starts. */
static inline rms_buffer rms_row_buffer(const rms_call *call, const rms_operand *operand,
                                        int64_t row) {
    int64_t elements = 0;
    int axis = RMS_OUTER_RANK - 1;
    for (; axis > 0 && row >= call->outer[axis]; row /= call->outer[axis--])
        elements += row % call->outer[axis] * operand->strides[axis];
    rms_buffer start = operand->buffer;
    start.offset += (elements + row * operand->strides[axis]) * rms_dtype_size(operand->dtype);
    return start;
}

/* That row's address, or NULL for an operand that the call lacks. */
static inline void *rms_row(const rms_call *call, const rms_operand *operand, int64_t row) {
    return operand ? rms_address(rms_row_buffer(call, operand, row)) : NULL;
}

RMS_END_DECLS

#endif
