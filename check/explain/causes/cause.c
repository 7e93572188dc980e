#include "check/explain/causes/cause.h"

#include <float.h>
#include <math.h>
#include <rmsnorm/runtime.h>

#include "check/explain/formula/statistic.h"

static const void *field_in(const norm_theory *theory, const cause_entry *cause) {
    return (const char *)theory + cause->field.offset;
}

bool differ_in(const cause_entry *cause, const norm_theory *a, const norm_theory *b) {
    return memcmp(field_in(a, cause), field_in(b, cause), cause->field.size) != 0;
}

void describe_finding(text_buffer text, const cause_finding *finding) {
    static const char placeholder[] = "{dtype}";
    const cause_entry *cause = finding->cause;
    if (cause->describe) {
        cause->describe(text, finding);
        return;
    }
    const char *gap = strstr(cause->wording, placeholder);
    if (!gap) {
        append_text(text, "%s", cause->wording);
        return;
    }
    const rms_dtype *dtype = field_in(finding->theory, cause);
    append_text(text, "%.*s%s%s", (int)(gap - cause->wording), cause->wording,
                rms_dtype_name(*dtype), gap + strlen(placeholder));
}

static bool is_in_scope(cause_scope scope, const explain_problem *problem) {
    switch (scope) {
    case FOR_Y_AND_GRADIENTS: return problem->result != RMS_SUM;
    case FOR_Y: return problem->result == RMS_Y;
    case FOR_GRADIENTS: return judges_gradient(problem);
    case FOR_EVERY_RESULT: break;
    }
    return true;
}

static bool is_refused_beside_gate(int option) {
    return option == RMS_FACTOR || option == RMS_ACTIVATION || option == RMS_EXACT_SUM;
}

/* An option has no effect in a direction that does not take it, or without the operand it needs. */
static bool can_take_option(const proposal_request *request, int option) {
    const explain_problem *problem = request->problem;
    const rms_role needs = rms_options[option].needs;
    if (!takes_option(judges_gradient(problem) ? RMS_BACKWARD : RMS_FORWARD, option)) return false;
    if (problem->call.tensors[RMS_GATE] && is_refused_beside_gate(option)) return false;
    if (needs == RMS_GATE) return uses_gate(problem, request->base);
    if (needs == RMS_WEIGHT) return request->dtypes.weight != RMS_DTYPE_NONE;
    return needs == RMS_NO_ROLE || problem->call.tensors[needs];
}

void propose_cause(const explain_problem *problem, const row_sample *sample,
                   const cause_entry *cause, const norm_theory *base, proposal_list *proposals) {
    const proposal_request request = {.problem = problem,
                                      .sample = sample,
                                      .cause = cause,
                                      .base = base,
                                      .dtypes = dtypes_of(problem, base),
                                      .proposals = proposals};
    proposals->count = 0;
    proposals->visited = 0;
    if (!is_in_scope(cause->scope, problem)) return;
    if (cause->kind == CAUSE_OPTION && !can_take_option(&request, cause->option)) return;
    cause->propose(&request);
}

bool next_group(const proposal_request *request, const norm_theory *theory, int *point,
                norm_group *group) {
    enum { PASSES = 2 }; /* one to compute rstd, and one for the caller's fit */
    while (*point < request->sample->point_count) {
        if (!group_of_point(request->problem, theory, request->sample, (*point)++, group)) continue;
        compute_rstd(group);
        request->proposals->visited += PASSES * cost_of_pass(group);
        if (has_ordinary_rstd(group)) return true;
    }
    return false;
}

void offer_theory(const proposal_request *request, const norm_theory *changed, int fitted_digits) {
    proposal_list *offered = request->proposals;
    if (offered->count == MOST_PROPOSALS) return;
    if (!differ_in(request->cause, changed, request->base)) return;
    for (int i = 0; i < offered->count; i++)
        if (!differ_in(request->cause, changed, &offered->list[i].theory)) return;
    offered->list[offered->count++] = (theory_proposal){*changed, fitted_digits};
}

/* `value` must have the type of the cause's field. */
static void offer_value(const proposal_request *request, const void *value, int fitted_digits) {
    norm_theory changed = *request->base;
    memcpy((char *)&changed + request->cause->field.offset, value, request->cause->field.size);
    offer_theory(request, &changed, fitted_digits);
}

void propose_flag(const proposal_request *request) { offer_value(request, &(bool){true}, 0); }

static void offer_number(const proposal_request *request, double value, int fitted_digits) {
    if (isfinite(value)) offer_value(request, &value, fitted_digits);
}

/* Returns integer * 10^exponent. A negative power of ten is inexact, so this divides instead, and
 * gives the same double as the decimal literal would. */
static double decimal(double integer, int exponent) {
    return exponent < 0 ? integer / pow(10, -exponent) : integer * pow(10, exponent);
}

double short_decimal(double value, int digits) {
    const int exponent = (int)floor(log10(fabs(value))) + 1 - digits;
    return decimal(round(value / pow(10, exponent)), exponent);
}

void offer_short_decimals(const proposal_request *request, double value) {
    if (!isnormal(value)) return;
    const double logarithm = log10(fabs(value));
    /* The nearest power of ten counts as having no digits. */
    offer_number(request, decimal(copysign(1, value), (int)round(logarithm)), 0);

    const int most_digits = request->dtypes.output == RMS_F64 ? DBL_DIG : FLT_DECIMAL_DIG;
    for (int digits = 1; digits <= most_digits; digits++)
        offer_number(request, short_decimal(value, digits), digits);
}
