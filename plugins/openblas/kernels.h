/* The kernels. openblas.c includes this file once for each dtype. It defines REAL as the C type,
 * and TYPED(name) to give the functions of each copy their own names.
 *
 * An output may be exactly an input. `omp simd` allows that, since no iteration touches another's
 * element. */

/* mean(a * b) */
static double TYPED(mean_product)(const REAL *a, const REAL *b, int64_t width) {
    double sum = 0;
    for (int64_t start = 0; start < width; start += CHUNK) {
        const blasint count = (blasint)min(width - start, CHUNK);
        sum += blas.TYPED(dot)(count, a + start, 1, b + start, 1);
    }
    return sum / (double)width;
}

static REAL TYPED(compute_rstd)(const rms_call *call, const REAL *x) {
    return (REAL)(1 / sqrt(TYPED(mean_product)(x, x, call->width) + call->eps));
}

VECTORIZED static void TYPED(forward)(const rms_call *call, int64_t block) {
    const int64_t width = call->width, end = first_row(call, block + 1);
    const REAL *weight = rms_address(call->weight->buffer);
    for (int64_t row = first_row(call, block); row < end; row++) {
        const REAL *x = rms_row(call, call->x, row);
        REAL *y = rms_row(call, call->y, row);
        const REAL rstd = TYPED(compute_rstd)(call, x);
#pragma omp simd
        for (int64_t i = 0; i < width; i++) y[i] = x[i] * rstd * weight[i];
    }
}

/* A block's first row of scratch. */
static REAL *TYPED(partial_dweight)(const rms_call *call, int64_t block) {
    REAL *scratch = rms_address(call->scratch);
    return scratch + block * SCRATCH_ROWS_PER_BLOCK * scratch_row_stride(call);
}

/* With x_hat = x * rstd and g = dy * weight, dx = (g - x_hat * mean(g * x_hat)) * rstd. */
VECTORIZED static void TYPED(backward)(const rms_call *call, int64_t block) {
    const int64_t width = call->width, end = first_row(call, block + 1);
    const REAL *weight = rms_address(call->weight->buffer);
    REAL *partial = TYPED(partial_dweight)(call, block);
    REAL *g = partial + scratch_row_stride(call);
    memset(partial, 0, (size_t)width * sizeof *partial);
    for (int64_t row = first_row(call, block); row < end; row++) {
        const REAL *x = rms_row(call, call->x, row), *dy = rms_row(call, call->dy, row);
        REAL *dx = rms_row(call, call->dx, row);
        const REAL rstd = TYPED(compute_rstd)(call, x);
#pragma omp simd
        for (int64_t i = 0; i < width; i++) {
            g[i] = dy[i] * weight[i];
            partial[i] += dy[i] * (x[i] * rstd);
        }
        if (!dx) continue;
        const REAL mean_g_xhat = (REAL)(TYPED(mean_product)(g, x, width) * rstd);
#pragma omp simd
        for (int64_t i = 0; i < width; i++) dx[i] = (g[i] - x[i] * rstd * mean_g_xhat) * rstd;
    }
}

/* Adds the partial sums in the order of their blocks, so a repeated call has the same bits. */
static void TYPED(sum_dweight)(const rms_call *call) {
    REAL *dweight = rms_address(call->dweight->buffer);
    if (!call->accumulate) memset(dweight, 0, (size_t)call->width * sizeof *dweight);
    for (int64_t start = 0; start < call->width; start += CHUNK) {
        const blasint count = (blasint)min(call->width - start, CHUNK);
        for (int64_t block = 0; block < block_count(call); block++) {
            const REAL *partial = TYPED(partial_dweight)(call, block);
            blas.TYPED(axpy)(count, 1, partial + start, 1, dweight + start, 1);
        }
    }
}

static const kernel_table TYPED(kernels) = {
    .forward = TYPED(forward), .backward = TYPED(backward), .sum_dweight = TYPED(sum_dweight)};

#undef REAL
#undef TYPED
