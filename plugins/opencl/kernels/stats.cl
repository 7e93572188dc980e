/* From a row's sums to its stats.
 *
 * The sums are first taken in f32. If the row's values are too large or too small for that, the row
 * is "rescued": its sums are taken again in f64, and its outputs are computed in f64 too. */

#ifdef HAS_F64
wide eps_of(const norm_params *params) { return as_double(params->eps_bits); }

/* The tests of "Rescued rows" in docs/reference/numerics.md. The second one holds for a NaN too. */
bool needs_rescue(const row_inputs *row, row_sums sums, wide mean_square, wide mean_g_x,
                  wide mean_g_xhat) {
    if (mean_square < 0x1p-100 || mean_square > 0x1p200) return true;
    if (!row->is_backward) return false;
    const bool may_overflow = !(fabs(mean_g_xhat) <= 0x1p70);
    const bool may_underflow = fabs(mean_g_x) < 0x1p-100 && sums.has_nonzero_product;
    return may_overflow || may_underflow;
}
#else
wide eps_of(const norm_params *params) { return params->eps_in_f32; }

/* There is no wider type to rescue a row with. */
#define needs_rescue(row, sums, mean_square, mean_g_x, mean_g_xhat) false
#endif

/* The whole work-group must call this. Its work-items all get the same sums, so they all take the
 * loop equally often, as the barriers in it require. */
row_stats stats_of(const row_inputs *row, local row_sums *exchange) {
    const norm_params *params = row->params;
    const wide inverse_count = 1 / (wide)params->mean_count, eps = eps_of(params);
    row_stats stats = {.rescued = false};
    bool repeats;
    do {
        const row_sums sums = sum_row(row, stats.rescued, exchange);
        const bool is_clamped = params->eps_clamps && sums.squares < eps * eps;
        const wide mean_square =
            is_clamped ? eps * eps : fma(sums.squares, inverse_count, params->eps_clamps ? 0 : eps);
        /* Adding 0 is the last step of a sum, and erases the sign of a zero. */
        const wide mean_g_x = (sums.products + 0) * inverse_count;
        stats.rstd = 1 / sqrt(mean_square);
        stats.mean_g_xhat = is_clamped ? 0 : mean_g_x * stats.rstd;
        repeats =
            !stats.rescued && needs_rescue(row, sums, mean_square, mean_g_x, stats.mean_g_xhat);
        stats.rescued |= repeats;
    } while (repeats);
    return stats;
}
