/* The kernels, which openblas.c includes once for each REAL. An output may be exactly an input,
 * which `omp simd` allows: no iteration touches another's element. */

static double TYPED(mean_product)(const REAL *a, const REAL *b, int64_t width) {
    double sum = 0;
    for (int64_t at = 0; at < width; at += PIECE)
        sum += blas.TYPED(dot)((blasint)smaller(width - at, PIECE), a + at, 1, b + at, 1);
    return sum / (double)width;
}

static double TYPED(inverse_rms)(const rms_call *call, const REAL *x) {
    return 1 / sqrt(TYPED(mean_product)(x, x, call->width) + call->eps);
}

VECTORIZED static void TYPED(forward)(const rms_call *call, int64_t block) {
    const int64_t width = call->width, end = first_row(call, block + 1);
    const REAL *weight = rms_address(call->weight->buffer);
    for (int64_t row = first_row(call, block); row < end; row++) {
        const REAL *x = rms_row(call, call->x, row);
        REAL *y = rms_row(call, call->y, row);
        const REAL r = (REAL)TYPED(inverse_rms)(call, x);
#pragma omp simd
        for (int64_t i = 0; i < width; i++) y[i] = x[i] * r * weight[i];
    }
}

/* The block's share of dweight. The row after it holds g = dy * weight. */
static REAL *TYPED(partial)(const rms_call *call, int64_t block) {
    return (REAL *)rms_address(call->scratch) + block * 2 * scratch_pitch(call);
}

VECTORIZED static void TYPED(backward)(const rms_call *call, int64_t block) {
    const int64_t width = call->width, end = first_row(call, block + 1);
    const REAL *weight = rms_address(call->weight->buffer);
    REAL *partial = TYPED(partial)(call, block), *g = partial + scratch_pitch(call);
    memset(partial, 0, (size_t)width * sizeof *partial);
    for (int64_t row = first_row(call, block); row < end; row++) {
        const REAL *x = rms_row(call, call->x, row), *dy = rms_row(call, call->dy, row);
        REAL *dx = rms_row(call, call->dx, row);
        const REAL r = (REAL)TYPED(inverse_rms)(call, x);
#pragma omp simd
        for (int64_t i = 0; i < width; i++) {
            g[i] = dy[i] * weight[i];
            partial[i] += dy[i] * (x[i] * r);
        }
        if (!dx) continue;
        const REAL c = (REAL)(TYPED(mean_product)(g, x, width) * r);
#pragma omp simd
        for (int64_t i = 0; i < width; i++) dx[i] = (g[i] - x[i] * r * c) * r;
    }
}

static void TYPED(add_partials)(const rms_call *call) {
    REAL *dweight = rms_address(call->dweight->buffer);
    if (!call->accumulate) memset(dweight, 0, (size_t)call->width * sizeof *dweight);
    for (int64_t at = 0; at < call->width; at += PIECE) {
        const blasint count = (blasint)smaller(call->width - at, PIECE);
        for (int64_t block = 0; block < block_count(call); block++)
            blas.TYPED(axpy)(count, 1, TYPED(partial)(call, block) + at, 1, dweight + at, 1);
    }
}

#undef REAL
#undef TYPED
