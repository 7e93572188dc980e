/* For each result: survey, search, verify. */
#include "check/explain/explain.h"

enum { MOST_SEARCHES = 4 };

/* Where the allowance for rounding is large, every element may be within it and yet far from what
 * the theory gives. Such a theory is not a cause. */
static bool is_reproduced(const survey *s) {
    return s->wrong == 0 && !is_materially_off(&s->closeness);
}

static rms_status add_witness(const problem *p, sample *s, const survey *failed) {
    return add_point(p, s, failed->elements[0][0], failed->elements[0][1]);
}

static rms_status drop_false_rivals(const problem *p, shortlist *found) {
    rms_status status = RMS_OK;
    for (int i = found->count - 1; i > 0 && !status; i--) {
        survey all;
        status = take_survey(p, &found->theories[i], NULL, &all);
        if (!is_reproduced(&all)) found->theories[i] = found->theories[--found->count];
    }
    return status;
}

/* For a dx with no known cause, the report lists the wrong elements. Those that differ only because
 * dx's terms were rounded separately are not wrong, so this tries each such way of rounding. The
 * search may have run out of time before it came to them. */
static rms_status excuse_dx_rounding(const problem *p, const sample *s, verdict *v) {
    proposals ways;
    propose(p, s, &p->stated, DX_ROUNDING, &ways);
    for (int i = 0; i < ways.count && v->found.count == 0; i++) {
        theory t = p->stated;
        t.of[DX_ROUNDING] = ways.list[i].value;
        survey all;
        TRY(take_survey(p, &t, NULL, &all));
        if (all.wrong == 0) v->found = (shortlist){1, .theories = {t}};
        if (all.wrong > 0 && all.wrong < v->of_stated.wrong / 2) v->of_stated = all;
    }
    return RMS_OK;
}

/* An element that refutes the best theory joins the sample, and the search runs again. */
static rms_status investigate(const problem *p, sample *s, verdict *v) {
    for (int i = 0; i < 2; i++) TRY(add_point(p, s, v->of_stated.extreme_rows[i], 0));
    if (v->of_stated.wrong > 0) TRY(add_witness(p, s, &v->of_stated));
    for (int i = 0; i < MOST_SEARCHES; i++) {
        shortlist found;
        TRY(search(p, s, &found));
        if (found.count == 0) break;
        survey all = v->of_stated;
        if (!is_same(&found.theories[0], &p->stated))
            TRY(take_survey(p, &found.theories[0], NULL, &all));
        if (is_sound(p, found.theories[0]) ? all.wrong == 0 : is_reproduced(&all)) {
            v->found = found;
            return drop_false_rivals(p, &v->found);
        }
        if (all.wrong == 0) break;
        TRY(add_witness(p, s, &all));
    }
    if (v->of_stated.wrong > 0) return excuse_dx_rounding(p, s, v);
    v->found = (shortlist){1, .theories = {p->stated}};
    return RMS_OK;
}

/* dweight has no rows to sample, so it is offered the theories of the other results. */
static rms_status inherit(const problem *p, const shortlist *others, verdict *v) {
    v->found = (shortlist){v->of_stated.wrong == 0, .theories = {p->stated}};
    rms_status status = RMS_OK;
    for (int i = 0; i < others->count && !status && v->found.count == 0; i++) {
        theory *t = &v->found.theories[0];
        *t = others->theories[i];
        t->of[OUTPUT_DTYPE] = p->stated.of[OUTPUT_DTYPE];
        survey all;
        status = take_survey(p, t, NULL, &all);
        v->found.count = is_reproduced(&all);
    }
    return status;
}

/* A result may be stored wider than it was computed, as bf16 must be in a .npy file. Autograd gives
 * dweight in the weight's dtype. */
static rms_status state_output_dtype(problem *p, const sample *s) {
    rms_dtype asked = p->call.dtypes[p->target];
    const rms_dtype of_weight = p->call.dtypes[RMS_WEIGHT];
    if (p->target == RMS_DWEIGHT && rms_dtype_size(of_weight) < rms_dtype_size(asked))
        asked = of_weight;
    const rms_dtype stored = rms_tensor_dtype(p->call.tensors[p->target]);
    p->stated.of[OUTPUT_DTYPE] = stored;
    if (rms_dtype_size(asked) >= rms_dtype_size(stored)) return RMS_OK;
    double *values = NULL;
    const rms_status status =
        is_broadcast(p->target) ? read_columns(p, p->target, &values) : RMS_OK;
    if (!status &&
        (values ? holds_only(values, p->width, asked) : sample_holds_only(p, s, p->target, asked)))
        p->stated.of[OUTPUT_DTYPE] = asked;
    rms_free(values);
    return status;
}

/* What the results so far have shown, beyond the words of the explanation. */
typedef struct findings {
    shortlist causes;
    doubt first_doubt; /* its advice is NULL if there is none */
} findings;

static void record_verdict(problem *p, const sample *s, verdict *v, findings *all,
                           rms_explanation *e) {
    const theory *best = v->found.count > 0 ? &v->found.theories[0] : &p->stated;
    const bool is_within_rounding = is_right(p, v);
    if (is_within_rounding) {
        p->stated.of[DX_ROUNDING] = best->of[DX_ROUNDING];
        v->of_stated.wrong = 0;
    }
    e->wrong[p->target] = v->of_stated.wrong;
    e->dtypes[p->target] = (rms_dtype)best->of[OUTPUT_DTYPE];
    say_evidence(TEXT(e->evidence), p, &v->of_stated);
    if (!is_within_rounding) {
        if (v->of_stated.wrong == 0) say(TEXT(e->evidence), ", but the rows all err one way");
        say_cause(p, v, e);
        e->passed = false;
        if (has_known_cause(&v->found) && all->causes.count < MOST_RIVALS)
            all->causes.theories[all->causes.count++] = *best;
    } else if (is_inconclusive(&v->of_stated.closeness)) {
        say(TEXT(e->evidence), ", but a wrong result could be too");
        if (!all->first_doubt.advice)
            all->first_doubt = doubt_about(&v->of_stated.closeness, p->target);
    }
    if (has_known_cause(&v->found) && !*e->advice && p->target != RMS_SUM)
        advise_on_eps(p, s, v, TEXT(e->advice));
    p->stated.of[DX_ROUNDING] = ROUNDED_ONCE;
}

static rms_status explain_result(problem *p, rms_error_map *map, findings *all,
                                 rms_explanation *e) {
    const bool has_rows = !is_broadcast(p->target);
    sample *s = rms_allocate(1, sizeof *s);
    if (!s) return RMS_ERROR_MEMORY;
    verdict v = {0};
    rms_status status = has_rows ? spread_sample(p, s) : RMS_OK;
    if (!status) status = state_output_dtype(p, s);
    if (!status) status = take_survey(p, &p->stated, map, &v.of_stated);
    if (!status) status = has_rows ? investigate(p, s, &v) : inherit(p, &all->causes, &v);
    for (int i = 0; i < v.found.count && has_rows && !status; i++)
        v.found.theories[i].is_eps_rough = is_eps_rough(p, s, &v.found.theories[i]);
    if (!status) record_verdict(p, s, &v, all, e);
    free_sample(s);
    rms_free(s);
    return status;
}

/* For when no result is wrong: adds advice to the pass, or turns it into "cannot judge". */
static void qualify_pass(const problem *p, const findings *all, rms_explanation *e) {
    if (!all->first_doubt.advice) {
        advise_on_weight(p, TEXT(e->advice));
        return;
    }
    e->passed = false;
    e->inconclusive = true;
    *e->advice = '\0';
    add_code(e, "cannot-judge");
    say(TEXT(e->cause), "cannot judge: %s", all->first_doubt.reason);
    say(TEXT(e->advice), "%s", all->first_doubt.advice);
}

/* Gives the theory as options, if it has no fault in it and yields every result. */
static rms_status reproduce(problem *p, theory t, rms_explanation *e) {
    for (int knob = FIRST_FAULT; knob < KNOBS; knob++)
        if (t.of[knob] != 0) return RMS_OK;
    int results = 0;
    EACH_OUTPUT (r) results += p->call.tensors[r] != NULL;
    EACH_OUTPUT (r) {
        if (results == 1 || !p->call.tensors[r]) continue;
        survey all;
        p->target = r;
        t.of[OUTPUT_DTYPE] = e->dtypes[r];
        const rms_status status = take_survey(p, &t, NULL, &all);
        if (status || all.wrong > 0) return status;
    }
    e->reproduced = true;
    memcpy(e->options, t.of, RMS_OPTIONS * sizeof *t.of);
    EACH_ROLE (r) {
        const bool converts = t.of[INPUT_DTYPE] != p->stated.of[INPUT_DTYPE];
        if (converts && e->dtypes[r] && !rms_roles[r].is_output)
            e->dtypes[r] = (rms_dtype)t.of[INPUT_DTYPE];
    }
    e->dtypes[RMS_SUM] = (rms_dtype)t.of[SUM_DTYPE];
    e->dtypes[RMS_WEIGHT] = (rms_dtype)t.of[WEIGHT_DTYPE];
    if (!e->dtypes[RMS_WEIGHT])
        e->options[RMS_WEIGHT_OFFSET] = e->dtypes[RMS_DWEIGHT] = RMS_DTYPE_NONE;
    return RMS_OK;
}

static rms_status check_result(const rms_args *call, rms_role r, const rms_tensor *result) {
    const rms_role_info *role = &rms_roles[r];
    const rms_role lacking = !call->tensors[role->like] ? role->like
                             : role->field.in_args[RMS_BACKWARD] && !call->tensors[RMS_DY]
                                 ? RMS_DY
                                 : RMS_NO_ROLE;
    if (lacking)
        return rms_set_error(RMS_ERROR_ARGUMENT, "%s cannot be judged without %s", role_name(r),
                             role_name(lacking));
    const rms_shape shape = rms_tensor_shape(result),
                    wanted = rms_tensor_shape(call->tensors[role->like]);
    if (same_rows(shape, wanted)) return RMS_OK;
    return rms_set_error(RMS_ERROR_ARGUMENT, "%s has shape %s, but %s has %s", role_name(r),
                         rms_shape_format(shape).text, role_name(role->like),
                         rms_shape_format(wanted).text);
}

static rms_status state_problem(const rms_args *given, problem *p) {
    rms_args *call = &p->call;
    rms_status status = rms_struct_read("rms_args", END_OF(rms_args, scratch_size), given,
                                        given->size, call, sizeof *call);
    if (status) return status;
    call->size = sizeof *call;
    const rms_args with_results = *call;
    EACH_OUTPUT (r) call->tensors[r] = NULL;
    status = rms_resolve(call);
    int results = 0;
    EACH_OUTPUT (r) {
        call->tensors[r] = with_results.tensors[r];
        if (!status && call->tensors[r])
            status = check_result(call, r, call->tensors[r]), results++;
    }
    if (status) return status;
    if (results == 0) return rms_set_error(RMS_ERROR_ARGUMENT, "there is no result to judge");
    if (call->options[RMS_ACCUMULATE] != 0)
        return rms_set_error(RMS_ERROR_ARGUMENT, "an accumulated dweight cannot be judged");
    const rms_shape x = rms_tensor_shape(call->tensors[RMS_X]);
    p->rows = p->width = 1;
    for (int32_t axis = 0; axis < x.rank; axis++)
        *(axis < x.rank + call->options[RMS_AXIS] ? &p->rows : &p->width) *= x.dims[axis];
    if (p->rows == 0)
        return rms_set_error(RMS_ERROR_ARGUMENT, "x has shape %s, so there is nothing to judge",
                             rms_shape_format(x).text);
    TRY(check_row_width(p->width));

    memcpy(p->stated.of, call->options, RMS_OPTIONS * sizeof *call->options);
    const rms_tensor *sum = call->tensors[RMS_SUM];
    if (sum && rms_dtype_size(rms_tensor_dtype(sum)) < rms_dtype_size(call->dtypes[RMS_SUM]))
        call->dtypes[RMS_SUM] = rms_tensor_dtype(sum);
    p->stated.of[INPUT_DTYPE] = call->dtypes[RMS_X];
    p->stated.of[SUM_DTYPE] = call->dtypes[RMS_SUM];
    p->stated.of[WEIGHT_DTYPE] = call->dtypes[RMS_WEIGHT];
    p->squares = rms_allocate((size_t)p->width, sizeof(double));
    if (!p->squares) return RMS_ERROR_MEMORY;
    return call->tensors[RMS_WEIGHT] ? read_columns(p, RMS_WEIGHT, &p->weight) : RMS_OK;
}

rms_status rms_explain_sized(size_t size, const rms_explain_args *given,
                             rms_explanation *explanation) {
    if (!given || !explanation)
        return rms_set_error(RMS_ERROR_ARGUMENT, "rms_explain needs arguments and an explanation");
    rms_explain_args args;
    rms_status status =
        rms_struct_read("rms_explain_args", END_OF(rms_explain_args, user) + sizeof(void *), given,
                        given->size, &args, sizeof args);
    if (status) return status;
    if (!args.call) return rms_set_error(RMS_ERROR_ARGUMENT, "rms_explain needs a call");
    block blocks[RMS_ROLES] = {0};
    problem p = {.from = {args.reader, args.user}, .blocks = blocks};
    status = state_problem(args.call, &p);

    rms_explanation e = {.passed = true};
    memcpy(e.options, p.call.options, sizeof e.options);
    memcpy(e.dtypes, p.call.dtypes, sizeof e.dtypes);
    findings all = {0};
    EACH_OUTPUT (r) {
        p.target = r;
        if (!status && p.call.tensors[r])
            status = explain_result(&p, args.maps ? &args.maps[r] : NULL, &all, &e);
    }
    for (int i = 0; i < all.causes.count && !status && !e.reproduced; i++)
        status = reproduce(&p, all.causes.theories[i], &e);
    if (!status && e.passed) qualify_pass(&p, &all, &e);
    if (!status) write_struct(explanation, size, &e, sizeof e);
    rms_free(p.weight);
    rms_free(p.squares);
    EACH_ROLE (r) rms_free(blocks[r].values);
    return status;
}
