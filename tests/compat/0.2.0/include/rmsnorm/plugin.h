/* The plugin ABI: all that a backend includes. It links nothing of ours.
 *
 * A backend is a shared object named rmsnorm-NAME.so that exports rms_plugin_entry. One for host
 * memory fills in open, forward and backward. docs/plugins.md walks through it.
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
#define RMS_ABI_MINOR 1U
#define RMS_ABI_VERSION (RMS_ABI_MAJOR << 16 | RMS_ABI_MINOR)

#define RMS_OUTER_RANK 3
#define RMS_SCRATCH_ALIGNMENT 256

typedef struct rms_error {
    char message[512];
} rms_error;

/* Rows of adjacent elements, aligned to one element only. Touch nothing between the rows. */
typedef struct rms_operand {
    rms_buffer buffer;
    rms_dtype dtype;
    int64_t strides[RMS_OUTER_RANK]; /* in elements; may be negative, and zero for an input */
} rms_operand;

/* One checked problem. For each row, with scale = weight + weight_offset:
 *
 *   forward   sum = x + residual, rounded to its dtype, then stands in for x
 *             n = x / sqrt(mean(x²) + eps)
 *             y = early_rounding(n) * scale
 *   backward  g = dy * scale
 *             dx = (g - n * mean(g * n)) / sqrt(mean(x²) + eps) + dsum
 *             dweight = the sum of dy * n over all rows
 *
 * docs/numerics.md adds the gate and groups to that.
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
    const rms_operand *weight;  /* one row; NULL in the without_affine slots, and only there */
    const rms_operand *y;       /* forward */
    const rms_operand *dy;      /* backward */
    const rms_operand *dx;      /* backward; NULL if it is not wanted */
    const rms_operand *dweight; /* backward; NULL if it is not wanted. One row of f32, or of f64
                                   where any operand is f64 */
    bool accumulate;            /* add to dweight's content */

    rms_dtype early_rounding;    /* RMS_FEATURE_EARLY_ROUNDING: f16 or bf16; else NONE */
    double weight_offset;        /* RMS_FEATURE_WEIGHT_OFFSET; else 0 */
    const rms_operand *residual; /* RMS_FEATURE_RESIDUAL, forward; always with sum */
    const rms_operand *sum;
    const rms_operand *dsum; /* RMS_FEATURE_RESIDUAL, backward; only with dx */

    /* Since ABI 1.1. A backend that reads these must decline an older host. */
    int64_t rows_before, rows_after; /* of the other pieces: see takes_pieces */
    const rms_operand *gate;         /* RMS_FEATURE_GATE, as are the next four */
    const rms_operand *dgate;        /* backward; NULL if it is not wanted */
    rms_gate_order gate_order;
    rms_activation gate_activation;
    rms_dtype gate_rounding; /* forward: round the weighted value to this before a gate after it */
    int64_t groups;          /* RMS_FEATURE_GROUPS: divides the width; else 1 */
} rms_call;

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
    int32_t priority;        /* `auto` tries the highest first (cpu 100, cuda 200), and never 0 */
    rms_memory memory;       /* RMS_MEMORY_HOST, or the kind that allocate returns */

    /* Required. Fills in `info` and may store a state. Never runs beside another open or close,
     * and not again for this index before its close. */
    rms_status (*open)(int32_t index, rms_device_info *info, void **state, rms_error *error);
    /* Required. Either may refuse a call, before writing, with RMS_ERROR_UNSUPPORTED. */
    rms_status (*forward)(void *state, const rms_call *call, rms_error *error);
    rms_status (*backward)(void *state, const rms_call *call, rms_error *error);

    /* Optional. Where one is NULL, the core passes a weight of ones to the slot above. */
    rms_status (*forward_without_affine)(void *state, const rms_call *call, rms_error *error);
    rms_status (*backward_without_affine)(void *state, const rms_call *call, rms_error *error);
    /* Optional. Runs once, after every buffer of the device is freed. */
    void (*close)(void *state);
    /* Optional; NULL means one device. With none, fail and say why. Runs as open does. */
    rms_status (*device_count)(int32_t *count, rms_error *error);
    /* Optional; NULL means none. The bytes of scratch that the call needs. Buffers are not final
     * yet: the answer must hold wherever they lie. */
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
    /* Handles are objects, as in OpenCL or Vulkan, not addresses: two that differ never overlap. */
    bool opaque_handles;

    /* Optional, for device memory, since ABI 1.1. Queues a copy whose source is `value` everywhere;
     * `copy->source` means nothing. Where it is NULL, the core uploads a source for `copy` the
     * first time, and waits for that, so a graph cannot capture the first fill. */
    rms_status (*fill)(void *state, const rms_copy *copy, float value, rms_error *error);
    /* Optional, since ABI 1.1. Lets the core pack a backward with a dweight in pieces, and not
     * whole. The pieces come in the order of their rows, as calls that count the rows of the
     * others. They share one scratch, which keeps its content, and the last one writes dweight. */
    bool takes_pieces;

    /* Optional, for device memory, since ABI 1.1. */
    /* A stream that takes no turns with the default one. It is idle when it is destroyed. */
    rms_status (*create_stream)(void *state, void **stream, rms_error *error);
    void (*destroy_stream)(void *state, void *stream);
    /* Only for `rmsnorm conform`, which cannot see what a slot does with a stream without them.
     * Work that is queued after a hold waits, until another thread releases it. */
    rms_status (*hold_stream)(void *state, void *stream, void **hold, rms_error *error);
    void (*release_hold)(void *state, void *hold);
    /* As open, on the device and in the context of the application's `stream`, which becomes the
     * default one. It may run many times, and each state is closed by itself. */
    rms_status (*adopt)(void *stream, rms_device_info *info, void **state, rms_error *error);
} rms_backend;

/* The one export. Returns a constant vtable, or NULL to decline this host. `auto` loads every
 * plugin to read its priority, so loading and this call must be cheap: start toolkits in open.
 * To link a backend statically, rename this with -D and pass it to rms_backend_register. */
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
