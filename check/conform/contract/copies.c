#include "check/conform/contract/copies.h"

#include <inttypes.h>
#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdio.h>

#include "check/compare/bits.h"
#include "check/compare/hash.h"
#include "check/length.h"
#include "common/private_api.h"
#include "common/scoped.h"
#include "common/status.h"

/* Each side of every copy here fits into a buffer of this many elements. */
enum { BUFFER_ELEMENTS = 1 << 13 };

/* Every dtype holds both of these exactly. */
#define FILL_VALUE (-10.0F)
#define UNTOUCHED_VALUE 77

/* --- Shapes and strides --- */

/* A copy that has a shape and strides, but no dtypes or buffers yet. */
typedef struct copy_layout {
    rms_copy copy;
    int64_t source_start, target_start; /* The first elements lie here in their buffers. */
} copy_layout;

/* One axis is long enough for several blocks of threads and a tail. More axes get small sizes that
 * differ between neighbours. */
static int64_t size_of_axis(int rank, int axis) {
    if (rank == 1) return 1031;
    const int64_t two_or_three = (axis + rank) % 3 == 1 ? 3 : 2;
    return rank <= 4 ? two_or_three + axis : two_or_three;
}

static void reverse_axis(int64_t size, int64_t *stride, int64_t *start) {
    *start += (size - 1) * *stride;
    *stride = -*stride;
}

/* The source's first axis has its smallest stride, and the target's last axis has its. Each stride
 * leaves a gap of one element, so that no two axes merge. The source repeats along its third axis.
 * Unless `is_contiguous`, every other axis runs backwards, and the target has an inner stride. */
static copy_layout lay_out_copy(int rank, bool is_contiguous) {
    enum { REPEATED_AXIS = 2 };
    copy_layout layout = {
        .copy = {.size = sizeof layout.copy, .rank = rank}, .source_start = 1, .target_start = 3};
    rms_copy *copy = &layout.copy;
    for (int axis = 0; axis < rank; axis++) copy->shape[axis] = size_of_axis(rank, axis);

    int64_t stride = 1;
    for (int axis = 0; axis < rank; axis++) {
        copy->source.strides[axis] = axis == REPEATED_AXIS ? 0 : stride;
        if (!is_contiguous && axis % 2 == 0)
            reverse_axis(copy->shape[axis], &copy->source.strides[axis], &layout.source_start);
        stride = stride * copy->shape[axis] + 1;
    }
    stride = is_contiguous ? 1 : 2;
    for (int axis = rank - 1; axis >= 0; axis--) {
        copy->target.strides[axis] = stride;
        if (!is_contiguous && (rank - 1 - axis) % 2 == 1)
            reverse_axis(copy->shape[axis], &copy->target.strides[axis], &layout.target_start);
        stride = stride * copy->shape[axis] + 1;
    }
    return layout;
}

static int64_t element_count(const rms_copy *copy) {
    int64_t count = 1;
    for (int axis = 0; axis < copy->rank; axis++) count *= copy->shape[axis];
    return count;
}

/* How far the element at a row-major index lies from the first one, on one side of the copy. */
static int64_t offset_of(const rms_copy *copy, const rms_strided *side, int64_t index) {
    int64_t offset = 0;
    for (int axis = copy->rank - 1; axis >= 0; axis--) {
        offset += index % copy->shape[axis] * side->strides[axis];
        index /= copy->shape[axis];
    }
    return offset;
}

/* --- Values --- */

/* Every third value is one that conversions get wrong, and the others are random bits. */
static double source_value(const test_subject *subject, int64_t index) {
    /* clang-format off */
    static const double hard_values[] = {
        0x1.01p0, 0x1.03p0, 0x1.010002p0,   /* two ties of bf16, and just above one */
        0x1.002p0, 0x1.006p0, 0x1.002002p0, /* the same for f16 */
        65519, 65520,                       /* each side of f16's overflow */
        0x1p-24, 0x1p-25, 0x1.8p-24,        /* f16's least subnormal, and the ties beside it */
        0x1.fffffep127,                     /* the largest f32, which overflows bf16 */
        -0.0, INFINITY, -INFINITY, NAN,
        0x1p-133, 0x1.8p-134,               /* bf16's least subnormal, and just below it */
    };
    /* clang-format on */
    const double value = index % 3 == 0 ? hard_values[index / 3 % LENGTH(hard_values)]
                                        : rms_decode((uint32_t)mix_bits((uint64_t)index), RMS_F32);
    const bool may_be_flushed =
        subject->info->promises & RMS_FLUSHES_SUBNORMALS && fabs(value) < 0x1p-126;
    return may_be_flushed ? 0 : value;
}

/* --- The checks --- */

/* A buffer on the device, and on the host what it should hold. Declare it as SCOPED. */
typedef struct mirrored_buffer {
    rms_dtype dtype;
    rms_tensor *tensor;
    void *mirror;
} mirrored_buffer;

static void release_mirrored_buffer(mirrored_buffer *buffer) {
    rms_tensor_release(buffer->tensor);
    rms_free(buffer->mirror);
}

/* A source gets the values above, and a target UNTOUCHED_VALUE everywhere. */
static rms_status make_buffer(const test_subject *subject, bool is_source,
                              mirrored_buffer *buffer) {
    buffer->mirror = rms_allocate(BUFFER_ELEMENTS, (size_t)rms_dtype_size(buffer->dtype));
    if (!buffer->mirror) return RMS_ERROR_MEMORY;
    for (int64_t i = 0; i < BUFFER_ELEMENTS; i++) {
        rms_store(buffer->mirror, buffer->dtype, i,
                  is_source ? source_value(subject, i) : UNTOUCHED_VALUE);
    }
    TRY(rms_tensor_empty(subject->device, buffer->dtype, RMS_SHAPE(BUFFER_ELEMENTS),
                         &buffer->tensor));
    return rms_tensor_write(buffer->tensor, buffer->mirror, buffer->dtype, BUFFER_ELEMENTS, NULL);
}

static void point_at(rms_strided *side, const mirrored_buffer *buffer, int64_t start) {
    side->dtype = buffer->dtype;
    side->buffer = rms_tensor_buffer(buffer->tensor);
    side->buffer.offset += start * rms_dtype_size(buffer->dtype);
}

/* `operation` completes the sentence "after a ... to f16". */
static rms_status compare_with_mirror(test_subject *subject, const mirrored_buffer *target,
                                      const char *operation) {
    const rms_dtype dtype = target->dtype;
    SCOPED(char) *actual = rms_allocate(BUFFER_ELEMENTS, (size_t)rms_dtype_size(dtype));
    if (!actual) return RMS_ERROR_MEMORY;
    TRY(rms_tensor_read(target->tensor, actual, dtype, BUFFER_ELEMENTS, NULL));
    for (int64_t i = 0; i < BUFFER_ELEMENTS; i++) {
        if (canonical_bits(actual, dtype, i) == canonical_bits(target->mirror, dtype, i)) continue;
        set_fault(&subject->fault, FAULT_WRONG_USE_OF_MEMORY,
                  "after a %s to %s, element %" PRId64 " of the buffer is %.9g and not %.9g",
                  operation, rms_dtype_name(dtype), i, rms_load(actual, dtype, i),
                  rms_load(target->mirror, dtype, i));
        break;
    }
    return RMS_OK;
}

static rms_status check_copy(test_subject *subject, copy_layout layout, rms_dtype from,
                             rms_dtype to) {
    SCOPED(mirrored_buffer) source = {.dtype = from};
    SCOPED(mirrored_buffer) target = {.dtype = to};
    TRY(make_buffer(subject, true, &source));
    TRY(make_buffer(subject, false, &target));
    rms_copy *copy = &layout.copy;
    point_at(&copy->source, &source, layout.source_start);
    point_at(&copy->target, &target, layout.target_start);
    rms_error error = {""};
    TRY(slot_status(subject->slots->copy(subject->state, copy, &error), &error));

    for (int64_t i = 0, count = element_count(copy); i < count; i++) {
        const double value =
            rms_load(source.mirror, from, layout.source_start + offset_of(copy, &copy->source, i));
        rms_store(target.mirror, to, layout.target_start + offset_of(copy, &copy->target, i),
                  value);
    }
    char operation[32];
    (void)snprintf(operation, sizeof operation, "copy from %s", rms_dtype_name(from));
    return compare_with_mirror(subject, &target, operation);
}

static rms_status check_fill(test_subject *subject, copy_layout layout, rms_dtype to) {
    SCOPED(mirrored_buffer) target = {.dtype = to};
    TRY(make_buffer(subject, false, &target));
    rms_copy *copy = &layout.copy;
    point_at(&copy->target, &target, layout.target_start);
    rms_error error = {""};
    TRY(slot_status(subject->slots->fill(subject->state, copy, FILL_VALUE, &error), &error));

    for (int64_t i = 0, count = element_count(copy); i < count; i++) {
        rms_store(target.mirror, to, layout.target_start + offset_of(copy, &copy->target, i),
                  FILL_VALUE);
    }
    return compare_with_mirror(subject, &target, "fill");
}

static rms_status check_every_dtype(test_subject *subject, copy_layout layout) {
    static const rms_dtype all_dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_F64};
    /* Every device must copy f32, since that is the dtype in which it computes dweight. */
    const uint64_t features = subject->info->features | RMS_FEATURE_F32;
    rms_dtype dtypes[LENGTH(all_dtypes)];
    int count = 0;
    for (int i = 0; i < LENGTH(all_dtypes); i++) {
        if (features & rms_dtype_feature(all_dtypes[i])) dtypes[count++] = all_dtypes[i];
    }
    for (int to = 0; to < count; to++) {
        for (int from = 0; from < count; from++)
            TRY(check_copy(subject, layout, dtypes[from], dtypes[to]));
        if (subject->slots->fill) TRY(check_fill(subject, layout, dtypes[to]));
    }
    return RMS_OK;
}

rms_status check_copies(test_subject *subject, const contract_settings *settings) {
    TRY(check_every_dtype(subject, lay_out_copy(settings->rank, false)));
    /* A backend is likely to have a fast path for one contiguous axis. */
    return settings->rank == 1 ? check_every_dtype(subject, lay_out_copy(1, true)) : RMS_OK;
}
