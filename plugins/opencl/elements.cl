/* Loading, rounding and copying elements of any dtype. The host puts job.h before this. A dtype is
 * the same for all work-items, so these branches do not diverge. */

#pragma OPENCL FP_CONTRACT OFF

float widen(ushort bits, long dtype) {
    return dtype == BF16 ? as_float((uint)bits << 16) : vload_half(0, (const half *)&bits);
}

ushort narrow(float value, long dtype) {
    if (isnan(value)) return 0x7fff;
    const uint bits = as_uint(value);
    if (dtype == BF16) return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    ushort rounded;
    vstore_half_rte(value, 0, (half *)&rounded);
    return rounded;
}

float round_to(float value, long dtype) {
    return dtype == BF16 || dtype == F16 ? widen(narrow(value, dtype), dtype) : value;
}

float load(global const void *buffer, long dtype, long at) {
    if (dtype == F32) return ((global const float *)buffer)[at];
    return widen(((global const ushort *)buffer)[at], dtype);
}

void store(global void *buffer, long dtype, long at, float value) {
    if (dtype == F32) {
        ((global float *)buffer)[at] = value;
    } else if (dtype != ABSENT) {
        ((global ushort *)buffer)[at] = narrow(value, dtype);
    }
}

kernel void copy_elements(copy_job job, global const void *source, global void *target) {
    for (long i = get_global_id(0); i < job.count; i += get_global_size(0)) {
        long from = job.source.offset, to = job.target.offset, rest = i;
        for (long axis = job.rank - 1; axis >= 0; axis--) {
            const long index = axis > 0 ? rest % job.shape[axis] : rest;
            if (axis > 0) rest /= job.shape[axis];
            from += index * job.source.strides[axis];
            to += index * job.target.strides[axis];
        }
        if (job.source.dtype == job.target.dtype && job.target.dtype != F32) {
            ((global ushort *)target)[to] = ((global const ushort *)source)[from];
        } else {
            const float value = job.source.dtype ? load(source, job.source.dtype, from) : job.value;
            store(target, job.target.dtype, to, value);
        }
    }
}
