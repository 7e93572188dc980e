/* A device's memory, through its slots themselves: the core uses only a few of their cases. */
#include <inttypes.h>
#include <math.h>

#include "check/conform/contract/contract.h"

/* So many elements hold either side of any copy here. */
enum { ROOM = 1 << 13 };

static void release_tensor(rms_tensor **tensor) { rms_tensor_release(*tensor); }
#define SCOPED_TENSOR __attribute__((cleanup(release_tensor))) rms_tensor
static void release_bytes(char **bytes) { rms_free(*bytes); }
#define SCOPED_BYTES __attribute__((cleanup(release_bytes))) char

static rms_dtype narrowest_dtype(const subject *it) {
    const uint64_t features = rms_device_get_info(it->device)->features;
    return features & RMS_FEATURE_BF16  ? RMS_BF16
           : features & RMS_FEATURE_F16 ? RMS_F16
                                        : it->dtype;
}

static rms_status check_allocation(subject *it) {
    rms_error error = {""};
    void *handle = NULL;
    for (int64_t bytes = 1; bytes < 1000; bytes *= 3) {
        TRY(slot_status(it->slots->allocate(it->state, bytes, &handle, &error), &error));
        if (!handle || (!it->slots->opaque_handles && (uintptr_t)handle % RMS_SCRATCH_ALIGNMENT))
            set_fault(&it->fault, WRONG_COPY, "allocate gave %p for %" PRId64 " bytes", handle,
                      bytes);
        it->slots->free(it->state, handle);
    }
    return RMS_OK;
}

rms_status test_transfers(subject *it, int unused) {
    (void)unused;
    enum { BYTES = 1024 };
    uint8_t expected[BYTES] = {0}, host[BYTES] = {0};
    SCOPED_TENSOR *memory = NULL;
    TRY(check_allocation(it));
    TRY(rms_tensor_empty(it->device, RMS_F32, RMS_SHAPE(BYTES / 4), &memory));
    rms_error error = {""};
    for (int64_t turn = 0; turn < 24; turn++) {
        /* The first fills it all, and the others are aligned to one element only. */
        const int64_t unit = rms_dtype_size(narrowest_dtype(it)) == 2 ? 2 : 4;
        const int64_t start = turn * 3 * unit, bytes = turn ? (1 + turn * turn / 4) * unit : BYTES;
        rms_buffer at = rms_tensor_buffer(memory);
        at.offset += start;
        for (int64_t i = 0; i < bytes; i++)
            expected[start + i] = host[i] = (uint8_t)mix_bits((uint64_t)(turn * BYTES + i));
        TRY(slot_status(it->slots->upload(it->state, at, host, bytes, NULL, &error), &error));
        memset(host, 0x55, sizeof host); /* upload is done with it */
        TRY(slot_status(it->slots->download(it->state, host, at, bytes, NULL, &error), &error));
        const bool is_right =
            memcmp(host, expected + start, (size_t)bytes) == 0 && (!turn || host[bytes] == 0x55);
        TRY(rms_tensor_read(memory, host, RMS_F32, BYTES / 4, NULL));
        if (!is_right || memcmp(host, expected, BYTES) != 0)
            set_fault(&it->fault, WRONG_COPY,
                      "%" PRId64 " bytes at offset %" PRId64 " did not arrive, or not alone", bytes,
                      start);
    }
    return RMS_OK;
}

/* Ties and their neighbours in both 16-bit dtypes, the ends of their ranges, and then any bits. */
static double source_value(const subject *it, int64_t index) {
    static const double chosen[] = {
        0x1.01p0, 0x1.03p0, 0x1.010002p0, 0x1.002p0, 0x1.006p0, 0x1.002002p0,
        65519,    65520,    0x1p-24,      0x1p-25,   0x1.8p-24, 0x1.fffffep127,
        -0.0,     INFINITY, -INFINITY,    NAN,       0x1p-133,  0x1.8p-134};
    const uint32_t bits = (uint32_t)mix_bits((uint64_t)index);
    const double value =
        index % 3 ? rms_load(&bits, RMS_F32, 0) : chosen[index / 3 % LENGTH(chosen)];
    const bool flushes = rms_device_get_info(it->device)->promises & RMS_FLUSHES_SUBNORMALS;
    return flushes && fabs(value) < 0x1p-126 ? 0 : value;
}

/* No two axes merge. The source's lie in the opposite order, and one of them repeats. */
static rms_copy describe_copy(int rank, bool is_packed, int64_t starts[2]) {
    rms_copy copy = {.size = sizeof copy, .rank = rank};
    starts[0] = 1, starts[1] = 3;
    int64_t steps[2] = {1, is_packed ? 1 : 2};
    for (int i = 0; i < rank; i++)
        copy.shape[i] = rank == 1 ? 1031 : 2 + (i + rank) % 3 % 2 + (rank <= 4) * i;
    for (int i = 0; i < rank; i++) {
        const int back = rank - 1 - i;
        copy.source.strides[i] = i == 2 ? 0 : steps[0];
        copy.target.strides[back] = steps[1];
        for (int side = 0; side < 2; side++) {
            int64_t *stride = side ? &copy.target.strides[back] : &copy.source.strides[i];
            const int64_t size = copy.shape[side ? back : i];
            if (!is_packed && i % 2 == side) {
                starts[side] += (size - 1) * *stride;
                *stride *= -1;
            }
            steps[side] = steps[side] * size + 1;
        }
    }
    return copy;
}

/* With no source's dtype, it is a fill. */
static rms_status test_copy(subject *it, int rank, bool is_packed, rms_dtype from, rms_dtype to) {
    const float filling = -0x1.4p3F;
    int64_t starts[2], count = 1;
    rms_copy copy = describe_copy(rank, is_packed, starts);
    SCOPED_BYTES *values = rms_allocate(3, ROOM * sizeof(double));
    SCOPED_TENSOR *source = NULL, *target = NULL;
    if (!values) return RMS_ERROR_MEMORY;
    char *expected = values + ROOM * sizeof(double), *actual = expected + ROOM * sizeof(double);
    const rms_dtype stored = from ? from : RMS_F32;
    for (int64_t i = 0; i < ROOM; i++) {
        rms_store(values, stored, i, from ? source_value(it, i) : filling);
        rms_store(expected, to, i, 77);
    }
    TRY(rms_tensor_empty(it->device, stored, RMS_SHAPE(ROOM), &source));
    TRY(rms_tensor_empty(it->device, to, RMS_SHAPE(ROOM), &target));
    TRY(rms_tensor_write(source, values, stored, ROOM, NULL));
    TRY(rms_tensor_write(target, expected, to, ROOM, NULL));
    rms_strided *sides[2] = {&copy.source, &copy.target};
    for (int side = !from; side < 2; side++) {
        sides[side]->dtype = side ? to : from;
        sides[side]->buffer = rms_tensor_buffer(side ? target : source);
        sides[side]->buffer.offset += starts[side] * rms_dtype_size(sides[side]->dtype);
    }

    rms_error error = {""};
    TRY(slot_status(from ? it->slots->copy(it->state, &copy, &error)
                         : it->slots->fill(it->state, &copy, filling, &error),
                    &error));
    TRY(rms_tensor_read(target, actual, to, ROOM, NULL));
    for (int axis = 0; axis < rank; axis++) count *= copy.shape[axis];
    for (int64_t i = 0; i < count; i++) {
        int64_t at[2] = {starts[0], starts[1]}, rest = i;
        for (int axis = rank - 1; axis >= 0; rest /= copy.shape[axis--]) {
            for (int side = 0; side < 2; side++)
                at[side] += rest % copy.shape[axis] * sides[side]->strides[axis];
        }
        rms_store(expected, to, at[1], rms_load(values, stored, at[0]));
    }
    for (int64_t i = 0; i < ROOM; i++) {
        if (canonical_bits(expected, to, i) != canonical_bits(actual, to, i))
            set_fault(&it->fault, WRONG_COPY,
                      "after a %s%s to %s, element %" PRId64 " of the buffer is %.9g and not %.9g",
                      from ? "copy from " : "fill", from ? rms_dtype_name(from) : "",
                      rms_dtype_name(to), i, rms_load(actual, to, i), rms_load(expected, to, i));
    }
    return RMS_OK;
}

rms_status test_copies(subject *it, int rank) {
    static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_F64, RMS_DTYPE_NONE};
    const uint64_t features = rms_device_get_info(it->device)->features | RMS_FEATURE_F32;
    for (const rms_dtype *to = dtypes; *to; to++) {
        for (const rms_dtype *from = dtypes; from < dtypes + LENGTH(dtypes); from++) {
            if ((rms_dtype_feature(*from) | rms_dtype_feature(*to)) & ~features) continue;
            if (!*from && !it->slots->fill) continue;
            TRY(test_copy(it, rank, false, *from, *to));
            if (rank == 1) TRY(test_copy(it, rank, true, *from, *to));
        }
    }
    return RMS_OK;
}

/* An operand's two rows are `far` bytes apart. Every other one runs backwards, and those of one row
 * lie high. */
static rms_status view_apart(const rms_tensor *memory, const spec *s, rms_role r, int64_t far,
                             rms_tensor **view) {
    const rms_dtype dtype = s->dtypes[r];
    const int64_t strides[] = {(r % 2 ? -far : far) / rms_dtype_size(dtype), 1};
    rms_external external = {.size = sizeof external,
                             .location = rms_device_location(rms_tensor_device(memory)),
                             .buffer = rms_tensor_buffer(memory),
                             .dtype = dtype,
                             .shape = is_one_row(r) ? RMS_SHAPE(s->width) : RMS_SHAPE(2, s->width),
                             .strides = is_one_row(r) ? NULL : strides};
    external.buffer.offset += 1024L * r + (is_one_row(r) || r % 2 ? far : 0);
    return rms_tensor_wrap(rms_tensor_device(memory), &external, view);
}

static rms_status run_apart(const rms_tensor *memory, const spec *s, const arrays *inputs,
                            int64_t far, arrays *outputs) {
    rms_tensor *views[RMS_ROLES] = {0};
    rms_args args = args_of(s);
    rms_status status = RMS_OK;
    for (rms_role r = RMS_X; r < RMS_ROLES && !status; r++) {
        if (s->dtypes[r]) status = view_apart(memory, s, r, far, &views[r]);
        if (!status && inputs->of[r])
            status = rms_tensor_write(views[r], inputs->of[r], s->dtypes[r], count_of(s, r), NULL);
        args.tensors[r] = views[r];
    }
    if (!status) status = rms_run(&args);
    EACH_OUTPUT (r) {
        if (!status && views[r]) status = allocate_array(s, r, outputs);
        if (!status && views[r])
            status = rms_tensor_read(views[r], outputs->of[r], s->dtypes[r], count_of(s, r), NULL);
    }
    EACH_ROLE (r) rms_tensor_release(views[r]);
    return status;
}

/* At 2^32 bytes, an offset of 32 bits makes the rows one, and a signed index of 16-bit elements
 * overflows. */
rms_status test_far_offsets(subject *it, int direction) {
    const spec s = (direction ? backward_spec : forward_spec)(narrowest_dtype(it), 2, 64);
    SCOPED_TENSOR *memory = NULL;
    if (rms_tensor_empty(it->device, RMS_F32, RMS_SHAPE((1L << 30) + ROOM), &memory))
        return RMS_ERROR_UNSUPPORTED;
    arrays inputs = {0}, far = {0}, near = {0};
    rms_status status = draw_inputs(&s, &inputs);
    if (!status) status = run_apart(memory, &s, &inputs, INT64_C(1) << 32, &far);
    if (!status) status = run_apart(memory, &s, &inputs, 1 << 14, &near);
    if (!status) expect_same(&s, &near, &far, WRONG_VALUE, "that far in", &it->fault);
    free_arrays(&inputs);
    free_arrays(&far);
    free_arrays(&near);
    /* Such a driver took the allocation on trust. */
    return status == RMS_ERROR_MEMORY ? RMS_ERROR_UNSUPPORTED : status;
}
