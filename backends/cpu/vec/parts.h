/* Partial loads and stores, for instruction sets that have no quick masked ones. */

/* 2 to 62 bytes, as two moves that may overlap. */
INLINE void copy_short(char *to, const char *from, int64_t bytes) {
#pragma GCC unroll 5
    for (int64_t size = 32; size >= 2; size /= 2) {
        if (bytes < size) continue;
        memcpy(to, from, (size_t)size);
        memcpy(to + bytes - size, from + bytes - size, (size_t)size);
        return;
    }
}

INLINE void vec_store_part(void *to, rms_dtype dtype, int64_t count, vec v) {
    float whole[LANES];
    vec_store(whole, dtype, v, false);
    copy_short(to, (const char *)whole, count * rms_dtype_size(dtype));
}

#ifndef HAS_LOAD_PART
INLINE vec vec_load_part(const void *from, rms_dtype dtype, int64_t count) {
    float whole[LANES] = {0};
    copy_short((char *)whole, from, count * rms_dtype_size(dtype));
    return vec_load(whole, dtype);
}
#endif
