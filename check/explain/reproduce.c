#include "check/explain/reproduce.h"

#include "check/explain/causes/table.h"
#include "check/explain/evidence/survey.h"
#include "common/status.h"

static rms_status gives_every_result(const explain_problem *original, const norm_theory *found,
                                     const norm_call *call, bool *gives_all) {
    int results = 0;
    EACH_OUTPUT (role) {
        if (call->tensors[role]) results++;
    }
    *gives_all = true;
    if (results == 1) return RMS_OK; /* the theory has been confirmed for that one */

    /* Each result has a dtype of its own, which `call` holds. */
    norm_theory theory = *found;
    theory.output_rounded_to = RMS_DTYPE_NONE;
    explain_problem problem = *original;
    EACH_OUTPUT (role) {
        if (!call->tensors[role] || !*gives_all) continue;
        problem.result = role;
        problem.result_dtype = call->dtypes[role];
        result_survey survey;
        TRY(take_survey(&problem, &theory, NULL, &survey));
        if (survey.damage.wrong > 0 && theory.options.exact_sum && judges_gradient(&problem)) {
            norm_theory of_autograd = theory;
            of_autograd.gradient_takes_exact_sum = true;
            TRY(take_survey(&problem, &of_autograd, NULL, &survey));
        }
        *gives_all = survey.damage.wrong == 0;
    }
    return RMS_OK;
}

/* Takes an input out of the call, with all that needs it. */
static void leave_out(norm_call *call, rms_role input) {
    call->dtypes[input] = RMS_DTYPE_NONE;
    EACH_ROLE (role) {
        if (rms_roles[role].needs == input) call->dtypes[role] = RMS_DTYPE_NONE;
    }
    EACH_OPTION (option) {
        if (rms_options[option].needs == input) set_option_value(&call->options, option, 0);
    }
}

rms_status reproduce_theory(const explain_problem *problem, const norm_theory *found,
                            norm_call *call, bool *reproduced) {
    if (has_cause_of_kind(problem, found, CAUSE_FAULT)) return RMS_OK;
    /* Our sum has one dtype, so it cannot be both f32 and the 16 bits that the engine stored. */
    if (found->keeps_sum_in_f32 && call->tensors[RMS_SUM]) return RMS_OK;
    /* A call without an input has none of the results that need it. */
    if (found->ignores_residual && call->tensors[RMS_SUM]) return RMS_OK;
    if (found->ignores_gate && call->tensors[RMS_DGATE]) return RMS_OK;
    bool gives_all;
    TRY(gives_every_result(problem, found, call, &gives_all));
    if (!gives_all) return RMS_OK;

    const theory_dtypes dtypes = dtypes_of(problem, found);
    call->options = found->options;
    EACH_ROLE (role) {
        const bool is_given_input = !rms_roles[role].is_output && call->dtypes[role];
        if (is_given_input && found->inputs_rounded_to) call->dtypes[role] = dtypes.input;
    }
    call->dtypes[RMS_SUM] = dtypes.sum;
    call->dtypes[RMS_WEIGHT] = dtypes.weight;
    call->dtypes[RMS_BIAS] = dtypes.bias;
    if (dtypes.weight == RMS_DTYPE_NONE) leave_out(call, RMS_WEIGHT);
    if (dtypes.bias == RMS_DTYPE_NONE) leave_out(call, RMS_BIAS);
    if (found->ignores_residual) leave_out(call, RMS_RESIDUAL);
    if (found->ignores_gate) leave_out(call, RMS_GATE);
    if (found->ignores_dsum) leave_out(call, RMS_DSUM);
    *reproduced = true;
    return RMS_OK;
}
