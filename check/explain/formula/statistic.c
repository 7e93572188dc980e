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

/* The dtype of x + residual where it is normalized. */
static rms_dtype normalized_sum_dtype(const explain_problem *problem, const norm_theory *theory,
                                      theory_dtypes dtypes) {
    const bool is_exact =
        judges_gradient(problem) ? theory->gradient_takes_exact_sum : theory->options.exact_sum;
    if (!is_exact || dtypes.sum == RMS_F64) return dtypes.sum;
    const bool adds_in_f64 =
        dtypes.input == RMS_F64 || problem->call.dtypes[RMS_RESIDUAL] == RMS_F64;
    return adds_in_f64 ? RMS_F64 : RMS_F32;
}

/* In eager PyTorch, an operation on two values of one dtype gives that dtype. So after an early
 * rounding each step rounds too, until it meets an operand of another dtype. */
static void derive_roundings(norm_group *group) {
    const rms_dtype early = group->early_rounding;
    const rms_dtype weight = group->dtypes.weight, bias = group->dtypes.bias;
    if (weight && weight != early) return;
    if (group->gate_after && weight) group->rounding_before_gate = early;
    if (bias) group->bias_rounding = early;
    if (group->has_activation && (!bias || bias == early)) group->activation_rounding = early;
}

/* An engine may or may not round the factor to its arithmetic, and it rounds the product. */
static inexact factor_in_arithmetic(const norm_group *group) {
    if (!group->has_factor) return (inexact){1, 0};
    const double factor = round_to(group->theory->options.factor, group->arithmetic);
    return (inexact){factor, 2 * group->roundoff * fabs(factor)};
}

norm_group group_at(const explain_problem *problem, const norm_theory *theory, const call_row *row,
                    int64_t column) {
    const call_options *options = &theory->options;
    const theory_dtypes dtypes = dtypes_of(problem, theory);
    const int64_t width = group_width_of(problem, theory), start = column - column % width;
    const bool in_f64 = dtypes.input == RMS_F64 && dtypes.output == RMS_F64;
    const bool has_gate = uses_gate(problem, theory);
    norm_group group = {.theory = theory,
                        .row = row,
                        .result = problem->result,
                        .start = start,
                        .end = start + width,
                        .written_end = start + width - theory->unwritten_columns,
                        .dtypes = dtypes,
                        .early_rounding = options->early_rounding,
                        .has_residual = row->values[RMS_RESIDUAL] && !theory->ignores_residual,
                        .adds_dsum = adds_dsum_to_dx(problem, theory),
                        .moves_weight = theory->second_weight || theory->weight_before_norm,
                        .gate_before = has_gate && options->gate_order == RMS_GATE_BEFORE,
                        .gate_after = has_gate && options->gate_order == RMS_GATE_AFTER,
                        .has_factor = options->factor != 0,
                        .has_activation = options->activation == RMS_ACTIVATION_SILU,
                        .arithmetic = in_f64 ? RMS_F64 : RMS_F32,
                        .roundoff = in_f64 ? F64_ROUNDOFF : unit_roundoff(RMS_F32),
                        .underflow = in_f64 ? F64_UNDERFLOW : FLT_TRUE_MIN,
                        .squares = problem->squares,
                        .rstd = 1,
                        .prescale = 1};

    group.dtypes.sum = normalized_sum_dtype(problem, theory, dtypes);
    group.factor = factor_in_arithmetic(&group);
    derive_roundings(&group);
    if (group.result == RMS_DX) group.dx_rounding = theory->dx_rounding;
    const bool goes_through_root =
        group.result == RMS_DX || (group.result == RMS_DGATE && group.gate_before);
    group.is_linear_in_rstd = !goes_through_root;
    if (centers_statistic(theory)) compute_mean(&group);
    return group;
}

static bool adds_eps_under_root(const norm_theory *theory) {
    return !theory->eps_outside_root && !clamps_statistic(theory);
}

/* The lowest mean square that counts. It is 0 for a statistic that is not clamped. */
static double clamp_of(const norm_group *group) {
    if (is_l2_clamped(group->theory)) return group->eps * group->eps;
    return group->theory->eps_is_floor ? group->eps : 0;
}

static long double times_powers(const norm_group *group, long double rstd) {
    const rstd_exponents exponents = group->theory->rstd_exponents;
    return powl(rstd, 1 - exponents.of_root) *
           pow(group->largest_square, exponents.of_largest / 2) *
           pow((double)width_of(group), exponents.of_width);
}

double rstd_from_stage(const norm_group *group, rstd_stage from, long double value) {
    const norm_theory *theory = group->theory;
    const double eps = group->eps;
    if (from <= STAGE_SUM_OF_SQUARES) value /= group->divisor;
    if (from <= STAGE_MEAN_SQUARE && adds_eps_under_root(theory)) value += eps;
    if (from <= STAGE_MEAN_SQUARE && value < clamp_of(group)) value = clamp_of(group);
    if (from <= STAGE_RADICAND) value = sqrtl(value) + (theory->eps_outside_root ? eps : 0);
    if (from <= STAGE_ROOT) value = rstd_factor(theory) / value;
    return (double)(has_rstd_exponents(theory) ? times_powers(group, value) : value);
}

long double stage_from_rstd(const norm_group *group, rstd_stage wanted, double rstd) {
    const norm_theory *theory = group->theory;
    const double eps = group->eps;
    long double value = rstd;
    if (wanted <= STAGE_ROOT) value = rstd_factor(theory) / value;
    if (wanted <= STAGE_RADICAND) {
        if (theory->eps_outside_root) value -= eps;
        value *= fabsl(value); /* a negative root stays negative, so that it matches nothing */
    }
    if (wanted <= STAGE_MEAN_SQUARE && adds_eps_under_root(theory)) value -= eps;
    if (wanted <= STAGE_SUM_OF_SQUARES) value *= group->divisor;
    return value;
}

static double divisor_of_mean(const norm_group *group) {
    const norm_theory *theory = group->theory;
    if (theory->options.statistic != RMS_STATISTIC_RMS) return 1;
    if (theory->divisor) return (double)theory->divisor;
    int64_t divisor = width_of(group);
    if (theory->unsummed_tail.divisor == DIVIDES_BY_SUMMED_COLUMNS)
        divisor -= theory->unsummed_tail.columns;
    if (theory->divides_by_n_minus_1) divisor--;
    return (double)divisor;
}

static bool normalizes_x_itself(const norm_group *group) {
    return !group->has_residual && !group->gate_before && !group->moves_weight &&
           !group->theory->inputs_rounded_to && !centers_statistic(group->theory);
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
    int64_t i = group->start;
    /* Most theories square x as it is, and this loop is several times as fast as the next. */
    if (normalizes_x_itself(group) && !square_dtype && !needs_long_double) {
        for (const double *x = group->row->values[RMS_X]; i < summed_end; i++) {
            const double square = group->squares[i] = x[i] * x[i];
            total += square;
            largest = greater(largest, square);
        }
    }
    for (; i < summed_end; i++) {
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
    for (; i < group->end; i++) group->squares[i] = 0;

    group->sum_of_squares = needs_long_double ? long_total : total;
    group->largest_square = largest;
    /* An engine that divides by the largest element must treat a group of zeros apart. */
    group->eps =
        theory->options.eps * (theory->eps_scales_with_largest && largest > 0 ? largest : 1);
    group->divisor = divisor_of_mean(group);
    group->rstd = rstd_from_stage(group, STAGE_SUM_OF_SQUARES, group->sum_of_squares);
    group->is_clamped = group->sum_of_squares / group->divisor < clamp_of(group);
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

/* Whether the root is so near its clamp that a right engine may or may not clamp it. */
static bool is_on_edge_of_clamp(const norm_group *group) {
    const double lowest_root = sqrt(clamp_of(group));
    return clamps_statistic(group->theory) && fabsl(sqrtl(group->sum_of_squares / group->divisor) -
                                                    lowest_root) <= group->rstd_error * lowest_root;
}

static inexact times_coefficient(const norm_group *group, inexact mean_g_xhat) {
    const dx_coefficients coefficients = group->theory->dx_coefficients;
    const double factor = coefficients.of_projection * pow(group->rstd, coefficients.rstd_power);
    const double error = group->roundoff + fabs(coefficients.rstd_power) * group->rstd_error;
    return multiply(mean_g_xhat, (inexact){factor, fabs(factor) * error});
}

INNER_LOOP static void compute_gradient_means(norm_group *group) {
    const norm_theory *theory = group->theory;
    inexact_sum g_sum = {0}, g_xhat_sum = {0};
    for (int64_t i = group->start; i < group->end; i++) {
        const inexact g = g_in_mean_at(group, i);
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
    const double from_rstd = 2 * group->rstd_error * fabs(mean);
    const double from_sum = mean_of(group, g_xhat_sum).error * (double)width_of(group);
    group->mean_g_xhat = (inexact){mean, from_sum / group->divisor + from_rstd};
    if (has_dx_coefficients(theory))
        group->mean_g_xhat = times_coefficient(group, group->mean_g_xhat);

    /* A clamped rstd does not depend on x. */
    if (is_on_edge_of_clamp(group)) {
        group->mean_g_xhat.error += fabs(mean);
        if (group->is_clamped) group->mean_g_xhat.value = 0;
    } else if (group->is_clamped) {
        group->mean_g_xhat = (inexact){0, 0};
    }
}

void compute_rstd(norm_group *group) {
    if (!depends_on_rstd(group)) return;
    compute_rstd_from_squares(group);
    const bool takes_slope = group->has_activation && group->result != RMS_Y;
    if (group->is_linear_in_rstd && !takes_slope) return;
    group->rstd_error = rstd_tolerance(group);
    if (!group->is_linear_in_rstd) compute_gradient_means(group);
}
