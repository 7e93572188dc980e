/* The kernel behind the copy and fill slots. A work-item takes one element at a time. */

kernel void copy_elements(copy_params params, global const void *source, global void *target) {
    for (long element = get_global_id(0); element < params.count; element += get_global_size(0)) {
        /* Peel the element's coordinates off its row-major index, from the last axis on. With a
         * conditional division and no limit on unrolling, this loop faulted on NVIDIA's driver. */
        long from = params.source.offset, to = params.target.offset, rest = element;
#pragma unroll 1
        for (int axis = (int)params.rank - 1; axis > 0; axis--) {
            const long outer_index = rest / params.shape[axis];
            const long coordinate = rest - outer_index * params.shape[axis];
            from += coordinate * params.source.strides[axis];
            to += coordinate * params.target.strides[axis];
            rest = outer_index;
        }
        from += rest * params.source.strides[0];
        to += rest * params.target.strides[0];

        if (params.source.dtype == ABSENT) {
            store(target, params.target.dtype, to, params.fill_value);
        } else if (params.source.dtype == params.target.dtype && has_16_bits(params.source.dtype)) {
            /* A copy within one dtype must keep every bit, and narrow() would change a NaN's. */
            ((global ushort *)target)[to] = ((global const ushort *)source)[from];
        } else {
            store(target, params.target.dtype, to, load(source, params.source.dtype, from));
        }
    }
}
