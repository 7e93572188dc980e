/* A row's stats, which are all that its outputs need to know about the row as a whole.
 *
 * The sums are first taken in f32. If the row's values are too large or too small for that, the row
 * is "rescued": its sums are taken again in f64, and its outputs are computed in f64 too. */

typedef struct {
    wide rstd;        /* 1 / sqrt(mean square + eps) */
    wide mean_g_xhat; /* backward only */
    bool rescued;
} row_stats;

#ifdef HAS_F64
wide eps_of(const norm_params *params) { return as_double(params->eps_bits); }
wide inverse_width_of(const norm_params *params) { return as_double(params->inverse_width_bits); }

/* The tests of "Rescued rows" in docs/numerics.md. The second one holds for a NaN too. */
bool needs_rescue(const row_inputs *row, row_sums sums, wide mean_square_plus_eps, wide mean_g_x,
                  wide mean_g_xhat) {
    if (mean_square_plus_eps < 0x1p-100 || mean_square_plus_eps > 0x1p200) return true;
    if (!row->is_backward) return false;
    const bool may_overflow = !(fabs(mean_g_xhat) <= 0x1p70);
    const bool may_underflow = fabs(mean_g_x) < 0x1p-100 && sums.has_nonzero_product;
    return may_overflow || may_underflow;
}
#else
wide eps_of(const norm_params *params) { return params->eps_in_f32; }
wide inverse_width_of(const norm_params *params) { return 1 / (float)params->width; }

/* There is no wider type to rescue a row with. */
#define needs_rescue(row, sums, mean_square_plus_eps, mean_g_x, mean_g_xhat) false
#endif

/* The whole work-group must call this. Its work-items all get the same sums, so they all take the
 * loop equally often, as the barriers in it require. */
row_stats stats_of(const row_inputs *row, local row_sums *exchange) {
    const wide inverse_width = inverse_width_of(row->params);
    row_stats stats = {.rescued = false};
    bool repeats;
    do {
        const row_sums sums = sum_row(row, stats.rescued, exchange);
        const wide mean_square_plus_eps = fma(sums.squares, inverse_width, eps_of(row->params));
        /* Adding 0 is the last step of a sum, and erases the sign of a zero. */
        const wide mean_g_x = (sums.products + 0) * inverse_width;
        stats.rstd = 1 / sqrt(mean_square_plus_eps);
        stats.mean_g_xhat = mean_g_x * stats.rstd;
        repeats = !stats.rescued &&
                  needs_rescue(row, sums, mean_square_plus_eps, mean_g_x, stats.mean_g_xhat);
        stats.rescued |= repeats;
    } while (repeats);
    return stats;
}

float xhat_of(float x, row_stats stats) {
    return stats.rescued ? (float)(x * stats.rstd) : x * (float)stats.rstd;
}
