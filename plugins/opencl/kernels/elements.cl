/* Loading, rounding and storing elements. This is the only code that depends on which dtypes there
 * are. A dtype is the same for all work-items, so these branches do not diverge. */

/* The same bits need a multiply-add to be fused only where the source says fma. This holds for all
 * the files that follow, too. */
#pragma OPENCL FP_CONTRACT OFF

bool has_16_bits(long dtype) { return dtype == BF16 || dtype == F16; }

/* A bf16 is the upper half of the f32 with the same value. */
float widen(ushort bits, long dtype) {
    return dtype == BF16 ? as_float((uint)bits << 16) : vload_half(0, (const half *)&bits);
}

/* Rounds to nearest even. */
ushort narrow(float value, long dtype) {
    if (isnan(value)) return 0x7fff; /* a NaN in both dtypes */
    if (dtype == BF16) {
        /* Adding just under half an ulp and then truncating rounds a tie down. Adding 1 more to an
         * odd value rounds its tie up, so every tie goes to the even neighbour. */
        const uint bits = as_uint(value), is_odd = bits >> 16 & 1;
        return (bits + 0x7fff + is_odd) >> 16;
    }
    ushort rounded;
    vstore_half_rte(value, 0, (half *)&rounded);
    return rounded;
}

/* Returns the nearest value that the dtype has. For F32 and ABSENT that is the value itself. */
float round_to(float value, long dtype) {
    return has_16_bits(dtype) ? widen(narrow(value, dtype), dtype) : value;
}

float load(global const void *buffer, long dtype, long index) {
    if (dtype == F32) return ((global const float *)buffer)[index];
    return widen(((global const ushort *)buffer)[index], dtype);
}

/* Storing to an output that is ABSENT does nothing. */
void store(global void *buffer, long dtype, long index, float value) {
    if (dtype == F32) {
        ((global float *)buffer)[index] = value;
    } else if (has_16_bits(dtype)) {
        ((global ushort *)buffer)[index] = narrow(value, dtype);
    }
}

/* The widest type that the device has. Without f64, a row's stats have f32's errors and range. */
#ifdef HAS_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double wide;
#else
typedef float wide;
#endif
