/* Operands in every layout, between guards. The host never touches a device's memory: it builds an
 * image of the whole region, writes it, and after the call reads the region back to compare. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "check/internal.h"

enum { GUARD = 128 };     /* elements at each end; it keeps the allocation's alignment */
enum { FENCE = 1 << 16 }; /* bytes: a multiple of every page size */
#define FAR_STRIDE (INT64_C(1) << 31)

uint64_t poison(rms_dtype dtype, rms_role r) {
    const uint64_t payload = 0x50 | r;
    return sign_bit(dtype) | infinity_bits(dtype) | payload << (rms_fraction_bits(dtype) - 7);
}

static void choose_strides(arrangement kind, placement *p) {
    const int64_t *dims = p->shape.dims;
    int64_t *strides = p->strides;
    strides[3] = kind == SPREAD ? 2 : 1;
    int64_t pitch = dims[3] * strides[3];
    if (kind == ODD_GAPS) pitch += 3;
    if (kind == ALIGNED_GAPS) pitch = (pitch / 64 + 1) * 64;
    if (kind == FAR) pitch += INT64_C(2) * GUARD;
    p->offset = kind == MISALIGNED ? GUARD + 1 : GUARD;
    for (int i = 0; i < 3; i++) {
        const int axis = kind == SWAPPED ? i : 2 - i;
        strides[axis] = pitch;
        pitch *= dims[axis];
        if (kind != HEADS || axis != 2) continue;
        p->offset += pitch;
        pitch *= 3;
    }
    p->count = kind == FAR ? pitch : pitch + (kind == FENCED ? GUARD : 2 * GUARD + 1);
    for (int axis = 0; axis < 3; axis++) {
        if (kind == REVERSED) p->offset += (dims[axis] - 1) * strides[axis];
        if (kind == REVERSED) strides[axis] *= -1;
        if (kind >= ONE_ROW) strides[axis] = 0;
    }
    if (kind == ONE_ELEMENT) strides[3] = 0;
}

static int64_t row_start(const placement *p, int64_t row) {
    int64_t start = p->offset;
    for (int axis = 2; axis >= 0; axis--) {
        start += row % p->shape.dims[axis] * p->strides[axis];
        row /= p->shape.dims[axis];
    }
    return start;
}

static int64_t rows_in(const placement *p) {
    return p->shape.dims[0] * p->shape.dims[1] * p->shape.dims[2];
}

static void copy_row(const placement *p, void *target, int64_t target_stride, const void *source,
                     int64_t source_stride) {
    const int64_t width = p->shape.dims[3];
    if (target_stride == 1 && source_stride == 1) {
        memcpy(target, source, (size_t)(width * rms_dtype_size(p->dtype)));
        return;
    }
    for (int64_t i = 0; i < width; i++) {
        store_bits(target, p->dtype, i * target_stride,
                   load_bits(source, p->dtype, i * source_stride));
    }
}

static void scatter(placement *p, const char *values) {
    const int64_t size = rms_dtype_size(p->dtype);
    for (int64_t row = 0; row < rows_in(p); row++) {
        copy_row(p, (char *)p->image + row_start(p, row) * size, p->strides[3],
                 values + row * p->shape.dims[3] * size, 1);
    }
}

static void gather(const placement *p, const char *image, char *values) {
    const int64_t size = rms_dtype_size(p->dtype);
    for (int64_t row = 0; row < rows_in(p); row++) {
        copy_row(p, values + row * p->shape.dims[3] * size, 1, image + row_start(p, row) * size,
                 p->strides[3]);
    }
}

/* Host memory that ends at a page which cannot be read. Untouched pages cost nothing. */
static rms_status map_fenced(rms_device *device, int64_t count, placement *p, rms_tensor **tensor) {
    const size_t bytes = (size_t)(count * rms_dtype_size(p->dtype));
    const size_t usable = (bytes / FENCE + 1) * FENCE;
    char *start = mmap(NULL, usable + FENCE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start != MAP_FAILED) {
        p->mapping = start;
        p->mapped_bytes = usable + FENCE;
    }
    if (!p->mapping || mprotect(start + usable, FENCE, PROT_NONE) != 0)
        return rms_set_error(RMS_ERROR_UNSUPPORTED, "cannot map %zu bytes", usable);
    const rms_external external = {.size = sizeof external,
                                   .location = {RMS_MEMORY_HOST, 0},
                                   .buffer = {start + usable - bytes, 0},
                                   .dtype = p->dtype,
                                   .shape = RMS_SHAPE(count)};
    return rms_tensor_wrap(device, &external, tensor);
}

static rms_status make_tensors(rms_device *device, arrangement kind, placement *p) {
    const bool host = rms_device_location(device).memory == RMS_MEMORY_HOST;
    if (kind == FAR && !host)
        return rms_set_error(RMS_ERROR_UNSUPPORTED, "only host memory can be mapped sparsely");
    /* The region of far rows is each row with its guards; the image holds those side by side. */
    const int64_t pieces = kind == FAR ? rows_in(p) : 1, piece = p->count / pieces;
    const int64_t span = (pieces - 1) * FAR_STRIDE + piece;
    int64_t strides[4];
    memcpy(strides, p->strides, sizeof strides);
    if (kind == FAR) strides[2] = FAR_STRIDE;
    const int skipped = is_one_row(p->role) ? 3 : 0;

    rms_tensor *all = NULL;
    rms_status status = host && (kind == FAR || kind == FENCED)
                            ? map_fenced(device, span, p, &all)
                            : rms_tensor_empty(device, p->dtype, RMS_SHAPE(span), &all);
    if (!status) {
        status = rms_tensor_view(all, RMS_SHAPE(pieces, piece),
                                 kind == FAR ? (int64_t[]){FAR_STRIDE, 1} : NULL, 0, &p->region);
    }
    if (!status) {
        status = rms_tensor_view(all, skipped ? RMS_SHAPE(p->shape.dims[3]) : p->shape,
                                 strides + skipped, p->offset, &p->tensor);
    }
    rms_tensor_release(all);
    return status;
}

rms_status place(rms_device *device, const spec *s, rms_role r, const void *values, placement *p) {
    *p = (placement){.role = r, .dtype = s->dtypes[r], .first_row = s->first_row};
    p->shape = is_one_row(r) ? RMS_SHAPE(1, 1, 1, s->width)
                             : RMS_SHAPE(s->outer[0], s->outer[1], s->outer[2], s->width);
    choose_strides(s->arranged[r], p);
    const rms_status status = make_tensors(device, s->arranged[r], p);
    if (status) return status;
    p->image = rms_allocate((size_t)p->count, (size_t)rms_dtype_size(p->dtype));
    if (!p->image) return RMS_ERROR_MEMORY;
    const uint64_t bits = poison(p->dtype, r);
    for (int64_t i = 0; i < p->count; i++) store_bits(p->image, p->dtype, i, bits);
    if (values) scatter(p, values);
    return rms_tensor_write(p->region, p->image, p->dtype, p->count, NULL);
}

/* Names the first element that differs by the row that it is nearest to. */
static void report_change(const placement *p, const void *after, fault *f) {
    int64_t at = 0;
    while (load_bits(p->image, p->dtype, at) == load_bits(after, p->dtype, at)) at++;
    const int64_t width = p->shape.dims[3], step = p->strides[3] ? p->strides[3] : 1;
    int64_t row = 0, column = at - p->offset, nearest = INT64_MAX;
    for (int64_t candidate = 0; candidate < rows_in(p); candidate++) {
        const int64_t from_start = at - row_start(p, candidate);
        const int64_t from_middle = llabs(2 * from_start - (width - 1) * step);
        if (from_middle >= nearest) continue;
        nearest = from_middle;
        row = candidate;
        column = from_start;
    }
    const bool inside =
        rows_in(p) > 0 && column >= 0 && column % step == 0 && column / step < width;
    const element_name name = p->role == SCRATCH
                                  ? name_flat_element("scratch", column / step)
                                  : name_element(p->role, p->first_row + row, column / step);
    const double now = rms_load(after, p->dtype, at);
    if (inside) {
        set_fault(f, CHANGED_INPUT, "the input %s was %.9g and is now %.9g", name.text,
                  rms_load(p->image, p->dtype, at), now);
    } else {
        set_fault(f, STRAY_WRITE, "wrote %.9g at %s, but the width is %" PRId64, now, name.text,
                  width);
    }
}

rms_status collect(placement *p, void *values, fault *f) {
    const size_t size = (size_t)rms_dtype_size(p->dtype);
    void *after = rms_allocate((size_t)p->count, size);
    if (!after) return RMS_ERROR_MEMORY;
    const rms_status status = rms_tensor_read(p->region, after, p->dtype, p->count, NULL);
    if (!status && values) {
        gather(p, after, values);
        scatter(p, values);
    }
    if (!status && memcmp(p->image, after, (size_t)p->count * size) != 0)
        report_change(p, after, f);
    rms_free(after);
    return status;
}

void release_placement(placement *p) {
    rms_tensor_release(p->tensor);
    rms_tensor_release(p->region);
    rms_free(p->image);
    if (p->mapping) munmap(p->mapping, p->mapped_bytes);
    *p = (placement){0};
}
