#include "check/explain/formula/statistic.h"

#include "check/explain/formula/steps.h"
#include "check/explain/formula/sum_error.h"

/* An f64 engine is allowed four times the error of one operation, because our own arithmetic is
 * then no more precise than its. */
#define F64_ROUNDOFF (4 * 0x1p-53)
#define F64_UNDERFLOW (4 * DBL_TRUE_MIN)

INNER_LOOP static void compute_mean(norm_group *group) {
    const double n = (double)width_of(group);
    double mean = 0, mean_magnitude = 0;
    for (int64_t i = group->start; i < group->end; i++) {
        const double input = norm_input_at(group, i, group->dtypes.sum).value;
        mean += input / n;
        mean_magnitude += fabs(input) / n;
    }
    group->mean = (inexact){mean, error_of_mean(group, mean, mean_magnitude)};
}

norm_group group_at(const explain_problem *problem, const norm_theory *theory, const call_row *row,
                    int64_t column) {
    const call_options *options = &theory->options;
    const theory_dtypes dtypes = dtypes_of(problem, theory);
    const int64_t width = group_width_of(problem, theory), start = column - column % width;
    const bool in_f64 = dtypes.input == RMS_F64 && dtypes.output == RMS_F64;
    const bool has_gate = row->values[RMS_GATE] != NULL;
    norm_group group = {.theory = theory,
                        .row = row,
                        .result = problem->result,
                        .start = start,
                        .end = start + width,
                        .written_end = start + width - theory->unwritten_columns,
                        .dtypes = dtypes,
                        .early_rounding = options->early_rounding,
                        .gate_before = has_gate && options->gate_order == RMS_GATE_BEFORE,
                        .gate_after = has_gate && options->gate_order == RMS_GATE_AFTER,
                        .arithmetic = in_f64 ? RMS_F64 : RMS_F32,
                        .roundoff = in_f64 ? F64_ROUNDOFF : unit_roundoff(RMS_F32),
                        .underflow = in_f64 ? F64_UNDERFLOW : FLT_TRUE_MIN,
                        .squares = problem->squares,
                        .rstd = 1,
                        .prescale = 1};

    /* The product of two values of one dtype has that dtype, in eager PyTorch. */
    if (group.gate_after && dtypes.weight == group.early_rounding)
        group.rounding_before_gate = group.early_rounding;
    if (group.result == RMS_DX) group.dx_rounding = theory->dx_rounding;
    const bool goes_through_root =
        group.result == RMS_DX || (group.result == RMS_DGATE && group.gate_before);
    group.is_linear_in_rstd = !goes_through_root;
    if (centers_statistic(theory)) compute_mean(&group);
    return group;
}

double rstd_from_stage(const norm_group *group, rstd_stage from, long double value) {
    const norm_theory *theory = group->theory;
    const double eps = theory->options.eps;
    if (from <= STAGE_SUM_OF_SQUARES) value /= group->divisor;
    if (from <= STAGE_MEAN_SQUARE && !theory->eps_outside_root) value += eps;
    if (from <= STAGE_RADICAND) value = sqrtl(value) + (theory->eps_outside_root ? eps : 0);
    if (from <= STAGE_ROOT) value = rstd_factor(theory) / value;
    return (double)value;
}

long double stage_from_rstd(const norm_group *group, rstd_stage wanted, double rstd) {
    const norm_theory *theory = group->theory;
    const double eps = theory->options.eps;
    long double value = rstd;
    if (wanted <= STAGE_ROOT) value = rstd_factor(theory) / value;
    if (wanted <= STAGE_RADICAND) {
        if (theory->eps_outside_root) value -= eps;
        value *= fabsl(value); /* a negative root stays negative, so that it matches nothing */
    }
    if (wanted <= STAGE_MEAN_SQUARE && !theory->eps_outside_root) value -= eps;
    if (wanted <= STAGE_SUM_OF_SQUARES) value *= group->divisor;
    return value;
}

static double divisor_of_mean(const norm_group *group) {
    const norm_theory *theory = group->theory;
    int64_t divisor = width_of(group);
    if (theory->unsummed_tail.divisor == DIVIDES_BY_SUMMED_COLUMNS)
        divisor -= theory->unsummed_tail.columns;
    if (theory->divides_by_n_minus_1) divisor--;
    return (double)divisor;
}

INNER_LOOP static void compute_rstd_from_squares(norm_group *group) {
    const norm_theory *theory = group->theory;
    const int64_t summed_end = group->end - theory->unsummed_tail.columns;
    const rms_dtype sum_dtype = theory->squares_unrounded_sum ? RMS_F64 : group->dtypes.sum;
    const rms_dtype square_dtype =
        theory->squares_rounded_to ? theory->squares_rounded_to : theory->squares_underflow_in;
    const bool is_centered = centers_statistic(theory);
    /* Only the squares of f64 values need a long double, which is slow. */
    const bool needs_long_double = group->dtypes.input == RMS_F64 || sum_dtype == RMS_F64;

    double total = 0, largest = 0, half_error = 0;
    long double long_total = 0;
    for (int64_t i = group->start; i < summed_end; i++) {
        inexact input = norm_input_at(group, i, sum_dtype);
        if (is_centered) input = minus_mean(group, input);
        double square = round_to(input.value * input.value, square_dtype);
        /* An overflow is a separate fault, so rounding a square does not cause one here. */
        if (isinf(square)) square = input.value * input.value;
        group->squares[i] = square;
        total += square;
        largest = greater(largest, square);
        half_error += (fabs(input.value) + input.error) * input.error;
        if (!needs_long_double) continue;
        const bool is_rounded = square_dtype && square < INFINITY;
        long_total += is_rounded ? square : (long double)input.value * input.value;
    }
    for (int64_t i = summed_end; i < group->end; i++) group->squares[i] = 0;

    group->sum_of_squares = needs_long_double ? long_total : total;
    group->divisor = divisor_of_mean(group);
    group->rstd = rstd_from_stage(group, STAGE_SUM_OF_SQUARES, group->sum_of_squares);
    const double input_error = half_error * group->rstd * group->rstd / group->divisor;
    group->rstd_input_error = isfinite(input_error) ? greater(0, input_error) : 0;

    const stage_in_dtype overflow = theory->overflow;
    const double peak = overflow.stage == STAGE_SQUARE ? largest : total;
    group->overflows = overflow.dtype && isinf(rms_round(peak, overflow.dtype));
    if (group->overflows) group->rstd = 0;
    if (needs_long_double && isnormal(group->rstd)) group->prescale = ldexp(1, ilogb(group->rstd));
}

typedef struct inexact_sum {
    double values, magnitudes, errors;
} inexact_sum;

static inline void add_inexact(inexact_sum *sum, inexact term) {
    sum->values += term.value;
    sum->magnitudes += fabs(term.value);
    sum->errors += term.error;
}

static inexact mean_of(const norm_group *group, inexact_sum sum) {
    const double n = (double)width_of(group), mean = sum.values / n;
    return (inexact){mean, error_of_mean(group, mean, sum.magnitudes / n) + sum.errors / n};
}

INNER_LOOP static void compute_gradient_means(norm_group *group) {
    const norm_theory *theory = group->theory;
    inexact_sum g_sum = {0}, g_xhat_sum = {0};
    for (int64_t i = group->start; i < group->end; i++) {
        const inexact g = g_at(group, i);
        add_inexact(&g_sum, g);
        add_inexact(&g_xhat_sum, multiply(g, x_hat_at(group, i)));
    }
    if (theory->gradient_has_mean_term || theory->subtracts_mean)
        group->mean_g = mean_of(group, g_sum);
    if (theory->gradient_has_constant_root) return;

    /* This is the derivative of the theory's own rstd, so it has the same divisor. With eps outside
     * the root, it also has the factor (root + eps) / root. */
    double mean = g_xhat_sum.values / group->divisor;
    if (theory->eps_outside_root && group->sum_of_squares > 0)
        mean /= 1 - theory->options.eps * group->rstd;
    /* rstd's error counts twice: once in this mean, and once in the x_hat that it multiplies. */
    const double from_rstd = 2 * rstd_tolerance(group) * fabs(mean);
    group->mean_g_xhat = (inexact){mean, mean_of(group, g_xhat_sum).error + from_rstd};
}

void compute_rstd(norm_group *group) {
    if (group->result == RMS_SUM) return;
    compute_rstd_from_squares(group);
    if (!group->is_linear_in_rstd) compute_gradient_means(group);
}
