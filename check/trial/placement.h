/* Places an operand on a device, in any layout, and afterwards finds what a call did to its memory.
 *
 * The operand lies inside a larger region whose other elements are poison, so that a stray read
 * shows as a NaN in a result, and a stray write as a change. Those elements are its guards. The
 * host never touches a device's memory. It builds an image of the whole region, writes that, and
 * after the call reads the region back to compare it with the image. */
#ifndef CHECK_TRIAL_PLACEMENT_H
#define CHECK_TRIAL_PLACEMENT_H

#include "check/cases/spec.h"
#include "check/trial/fault.h"
#include "check/trial/geometry.h"

/* A placement of zeros holds nothing, and may be released. */
typedef struct placement {
    rms_tensor *tensor; /* This is the operand, for the call. */

    rms_role role; /* This is RMS_NO_ROLE for the scratch. */
    rms_dtype dtype;
    geometry where;
    rms_tensor *region;
    void *image;   /* This holds what the region should hold, packed, on the host. */
    void *mapping; /* If it is not NULL, the region lies in this memory from mmap. */
    size_t mapped_bytes;
} placement;

/* Poison is a NaN whose payload differs by role. An output element that still has its own payload
 * was never written. One that has another operand's payload was computed from a stray read. */
uint64_t poison_bits(rms_dtype dtype, rms_role role);

/* `values` is a packed array, or NULL to leave the operand itself poisoned too. Release `placed`
 * whether or not this succeeds. */
rms_status place_operand(rms_device *device, const case_spec *spec, rms_role role,
                         const void *values, placement *placed);

/* Places poisoned scratch whose last byte lies against a guard, and says where it starts. */
rms_status place_scratch(rms_device *device, int64_t bytes, placement *placed, rms_buffer *buffer);

/* Sets a fault if the operand or a guard has changed. */
rms_status check_unchanged(const placement *placed, backend_fault *fault);

/* Sets a fault if a guard has changed, and copies the operand into `values` unless that is NULL. */
rms_status read_back(placement *placed, void *values, backend_fault *fault);

void release_placement(placement *placed);

#endif
