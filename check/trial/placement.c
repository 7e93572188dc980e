#include "check/trial/placement.h"

#include <inttypes.h>
#include <rmsnorm/scalar.h>

#include "check/compare/bits.h"
#include "check/compare/element_name.h"
#include "check/system.h"
#include "common/private_api.h"
#include "common/scoped.h"
#include "common/status.h"

/* With LAYOUT_FAR_ROWS, the second row lies where a signed index of 32 bits overflows. */
#define FAR_ROW_STRIDE (INT64_C(1) << 31)

/* The size of the unreadable memory after a mapped region. It is a multiple of every page size. */
enum { FENCE_BYTES = 1 << 16 };

uint64_t poison_bits(rms_dtype dtype, rms_role role) {
    /* The payload takes the 7 fraction bits that every dtype has. It is neither the one that
     * arithmetic gives a new NaN (0x40), nor the one of all ones. */
    enum { PAYLOAD_BITS = 7, FIRST_PAYLOAD = 0x50 };
    _Static_assert(FIRST_PAYLOAD + RMS_MAX_ROLES < (1 << PAYLOAD_BITS) - 1, "payloads must fit");
    const uint64_t payload = FIRST_PAYLOAD + role;
    return sign_bit(dtype) | infinity_bits(dtype) |
           payload << (rms_fraction_bits(dtype) - PAYLOAD_BITS);
}

/* --- Copying between host arrays --- */

/* An array on the host is either an image of the region, or the operand's values alone. */
typedef enum array_form { AS_IN_REGION, PACKED } array_form;

static int64_t row_start_in(const placement *placed, array_form form, int64_t row) {
    return form == PACKED ? row * placed->where.width : row_start(&placed->where, row);
}

/* Copies the operand's elements, and no guard. */
static void copy_operand(const placement *placed, void *target, array_form target_form,
                         const void *source, array_form source_form) {
    const rms_dtype dtype = placed->dtype;
    const int64_t size = rms_dtype_size(dtype), width = placed->where.width;
    const int64_t target_stride = target_form == PACKED ? 1 : placed->where.inner_stride;
    const int64_t source_stride = source_form == PACKED ? 1 : placed->where.inner_stride;
    for (int64_t row = 0; row < placed->where.shape.rows; row++) {
        void *to = (char *)target + row_start_in(placed, target_form, row) * size;
        const void *from = (const char *)source + row_start_in(placed, source_form, row) * size;
        if (placed->where.inner_stride == 1) {
            memcpy(to, from, (size_t)(width * size));
            continue;
        }
        for (int64_t i = 0; i < width; i++)
            store_bits(to, dtype, i * target_stride, load_bits(from, dtype, i * source_stride));
    }
}

/* --- Placing --- */

/* Makes host memory that ends at a page which cannot be read, so that a read past its end crashes.
 * Pages that are never touched cost nothing, so it may be far larger than the machine's memory. */
static rms_status map_with_fence(rms_device *device, int64_t elements, placement *placed,
                                 rms_tensor **memory) {
    const size_t bytes = (size_t)(elements * rms_dtype_size(placed->dtype));
    const size_t usable_bytes = (bytes / FENCE_BYTES + 1) * FENCE_BYTES;
    char *start = system_map_with_fence(usable_bytes + FENCE_BYTES, FENCE_BYTES);
    if (!start)
        return FAIL(RMS_ERROR_UNSUPPORTED, "the system refused to map %zu bytes", usable_bytes);
    placed->mapping = start;
    placed->mapped_bytes = usable_bytes + FENCE_BYTES;
    const rms_external external = {.size = sizeof external,
                                   .location.memory = RMS_MEMORY_HOST,
                                   .buffer.handle = start + usable_bytes - bytes,
                                   .dtype = placed->dtype,
                                   .shape = RMS_SHAPE(elements)};
    return rms_tensor_wrap(device, &external, memory);
}

/* Makes the operand's tensor, with this stride on its last outer axis. */
static rms_status view_operand(const rms_tensor *memory, int64_t row_stride, placement *placed) {
    const geometry *where = &placed->where;
    if (where->shape.is_flat) {
        return rms_tensor_view(memory, RMS_SHAPE(where->width), &where->inner_stride, where->offset,
                               &placed->tensor);
    }
    const int64_t *outer = where->shape.outer;
    const int64_t strides[] = {where->outer_strides[0], where->outer_strides[1], row_stride,
                               where->inner_stride};
    return rms_tensor_view(memory, RMS_SHAPE(outer[0], outer[1], outer[2], where->width), strides,
                           where->offset, &placed->tensor);
}

/* For LAYOUT_FAR_ROWS. The mapping spans gigabytes, but the region views only the rows and their
 * guards, so the pages between those are never touched. */
static rms_status make_far_tensors(rms_device *device, placement *placed) {
    if (rms_device_location(device).memory != RMS_MEMORY_HOST)
        return FAIL(RMS_ERROR_UNSUPPORTED, "only host memory can be mapped sparsely");
    const int64_t rows = placed->where.shape.rows, guarded_row = placed->where.region_size / rows;
    SCOPED(rms_tensor) *memory = NULL;
    TRY(map_with_fence(device, (rows - 1) * FAR_ROW_STRIDE + guarded_row, placed, &memory));
    TRY(rms_tensor_view(memory, RMS_SHAPE(rows, guarded_row), (int64_t[]){FAR_ROW_STRIDE, 1}, 0,
                        &placed->region));
    return view_operand(memory, FAR_ROW_STRIDE, placed);
}

static rms_status make_tensors(rms_device *device, case_layout layout, placement *placed) {
    if (layout == LAYOUT_FAR_ROWS) return make_far_tensors(device, placed);
    const int64_t elements = placed->where.region_size;
    if (layout == LAYOUT_END_OF_MEMORY && rms_device_location(device).memory == RMS_MEMORY_HOST) {
        TRY(map_with_fence(device, elements, placed, &placed->region));
    } else {
        TRY(rms_tensor_empty(device, placed->dtype, RMS_SHAPE(elements), &placed->region));
    }
    return view_operand(placed->region, placed->where.outer_strides[OUTER_AXES - 1], placed);
}

/* Each copy doubles the part that is filled. */
static void fill_with_poison(const placement *placed) {
    const int64_t size = rms_dtype_size(placed->dtype), bytes = placed->where.region_size * size;
    store_bits(placed->image, placed->dtype, 0, poison_bits(placed->dtype, placed->role));
    for (int64_t filled = size; filled < bytes; filled *= 2) {
        const int64_t left = bytes - filled;
        memcpy((char *)placed->image + filled, placed->image,
               (size_t)(left < filled ? left : filled));
    }
}

static rms_status write_region(const void *values, placement *placed) {
    const int64_t elements = placed->where.region_size;
    placed->image = rms_allocate((size_t)elements, (size_t)rms_dtype_size(placed->dtype));
    if (!placed->image) return RMS_ERROR_MEMORY;
    fill_with_poison(placed);
    if (values) copy_operand(placed, placed->image, AS_IN_REGION, values, PACKED);
    return rms_tensor_write(placed->region, placed->image, placed->dtype, elements, NULL);
}

rms_status place_operand(rms_device *device, const case_spec *spec, rms_role role,
                         const void *values, placement *placed) {
    const case_layout layout = spec->operands[role].layout;
    *placed = (placement){.role = role,
                          .dtype = dtype_of(spec, role),
                          .where = lay_out(shape_of(spec, role), spec->width, layout)};
    TRY(make_tensors(device, layout, placed));
    return write_region(values, placed);
}

rms_status place_scratch(rms_device *device, int64_t bytes, placement *placed, rms_buffer *buffer) {
    /* It is placed as one row of f32, since every device can hold that dtype. */
    const int64_t word_bytes = rms_dtype_size(RMS_F32),
                  words = (bytes + word_bytes - 1) / word_bytes;
    const operand_shape one_row = {.outer = {1, 1, 1}, .is_flat = true, .rows = 1};
    *placed = (placement){.dtype = RMS_F32, .where = lay_out(one_row, words, LAYOUT_PACKED)};
    TRY(make_tensors(device, LAYOUT_PACKED, placed));
    *buffer = rms_tensor_buffer(placed->tensor);
    /* Rounding up to words left a few spare bytes. Skip them, so that an overrun hits the guard. */
    buffer->offset += words * word_bytes - bytes;
    return write_region(NULL, placed);
}

/* --- After the call --- */

static rms_status read_region(const placement *placed, char **contents) {
    const int64_t elements = placed->where.region_size;
    *contents = rms_allocate((size_t)elements, (size_t)rms_dtype_size(placed->dtype));
    if (!*contents) return RMS_ERROR_MEMORY;
    return rms_tensor_read(placed->region, *contents, placed->dtype, elements, NULL);
}

/* Reports the first element in which the region's contents differ from the image. */
static void compare_with_image(const placement *placed, const void *contents,
                               backend_fault *fault) {
    const rms_dtype dtype = placed->dtype;
    const size_t bytes = (size_t)(placed->where.region_size * rms_dtype_size(dtype));
    if (memcmp(placed->image, contents, bytes) == 0) return;
    int64_t place = 0;
    while (load_bits(placed->image, dtype, place) == load_bits(contents, dtype, place)) place++;

    const nearest_element nearest = find_nearest_element(&placed->where, place);
    const int64_t row = placed->where.shape.first_row + nearest.row;
    const element_name name =
        placed->role ? name_element(placed->role, placed->where.shape.is_flat, row, nearest.column)
                     : name_flat_element("scratch", nearest.column);
    const double now = rms_load(contents, dtype, place);
    if (nearest.is_exact) {
        set_fault(fault, FAULT_CHANGED_INPUT, "the input %s was %.9g and is now %.9g", name.text,
                  rms_load(placed->image, dtype, place), now);
    } else {
        set_fault(fault, FAULT_STRAY_WRITE, "it wrote %.9g at %s, but the width is %" PRId64, now,
                  name.text, placed->where.width);
    }
}

rms_status check_unchanged(const placement *placed, backend_fault *fault) {
    SCOPED(char) *contents = NULL;
    TRY(read_region(placed, &contents));
    compare_with_image(placed, contents, fault);
    return RMS_OK;
}

rms_status read_back(placement *placed, void *values, backend_fault *fault) {
    SCOPED(char) *contents = NULL;
    TRY(read_region(placed, &contents));
    if (values) copy_operand(placed, values, PACKED, contents, AS_IN_REGION);
    /* The operand may hold anything now, so only a guard can still differ after this. */
    copy_operand(placed, placed->image, AS_IN_REGION, contents, AS_IN_REGION);
    compare_with_image(placed, contents, fault);
    return RMS_OK;
}

void release_placement(placement *placed) {
    rms_tensor_release(placed->tensor);
    rms_tensor_release(placed->region);
    rms_free(placed->image);
    if (placed->mapping) system_unmap(placed->mapping, placed->mapped_bytes);
    *placed = (placement){0};
}
