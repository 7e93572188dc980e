/* For each result: survey, search, verify. */
#include "explain.h"

enum { MOST_SEARCHES = 4 };

typedef struct verdict {
    survey of_stated, of_best;
    shortlist found; /* empty if nothing explains even part of it */
} verdict;

static bool is_same(const theory *a, const theory *b) {
    for (int knob = 0; knob < KNOBS; knob++)
        if (a->of[knob] != b->of[knob]) return false;
    return true;
}

static bool is_explained(const verdict *v) { return v->found.count > 0 && v->of_best.wrong == 0; }

static bool is_right(const problem *p, const verdict *v) {
    return is_explained(v) && is_same(&v->found.theories[0], &p->stated);
}

static rms_status add_witness(const problem *p, sample *s, const survey *failed) {
    return add_point(p, s, failed->elements[0][0], failed->elements[0][1]);
}

static rms_status drop_false_rivals(const problem *p, const sample *s, shortlist *found) {
    rms_status status = RMS_OK;
    for (int i = found->count - 1; i > 0 && !status && s->row_count < p->rows; i--) {
        survey all;
        status = take_survey(p, &found->theories[i], NULL, &all);
        if (all.wrong > 0) found->theories[i] = found->theories[--found->count];
    }
    return status;
}

/* A few wrong elements in the sample would hide a cause that all rows share. */
static rms_status search_parts(const problem *p, const sample *s, const verdict *v,
                               shortlist *found) {
    enum { PARTS = 2, POINTS = 8 };
    if (s->row_count <= PARTS * POINTS || v->of_stated.rows.total <= p->rows / 2) return RMS_OK;
    sample part = *s;
    part.count = part.row_count = POINTS;
    rms_status status = RMS_OK;
    for (size_t i = 0; i < PARTS && !status && found->count == 0; i++) {
        memcpy(part.points, s->points + i * POINTS, POINTS * sizeof *part.points);
        memcpy(part.rows, s->rows + i * POINTS, POINTS * sizeof *part.rows);
        status = search(p, &part, found);
    }
    return status;
}

/* An element that refutes the best theory joins the sample, and the search runs again. */
static rms_status investigate(const problem *p, sample *s, verdict *v) {
    rms_status status = RMS_OK;
    for (int i = 0; i < 2 && !status; i++)
        status = add_point(p, s, v->of_stated.extreme_rows[i], 0);
    if (!status && v->of_stated.wrong > 0) status = add_witness(p, s, &v->of_stated);
    for (int i = 0; i < MOST_SEARCHES && !status; i++) {
        shortlist found;
        survey all = v->of_stated;
        status = search(p, s, &found);
        if (!status && found.count == 0 && i == 0) status = search_parts(p, s, v, &found);
        if (status || found.count == 0) break;
        if (!is_same(&found.theories[0], &p->stated))
            status = take_survey(p, &found.theories[0], NULL, &all);
        /* A theory that mends nearly all is worth naming, with what it leaves. */
        if (all.wrong <= v->of_stated.wrong / 20) v->found = found, v->of_best = all;
        if (status || all.wrong == 0) break;
        status = add_witness(p, s, &all);
    }
    if (v->found.count == 0 && v->of_stated.wrong == 0)
        v->found = (shortlist){1, .theories = {p->stated}};
    return status || !is_explained(v) ? status : drop_false_rivals(p, s, &v->found);
}

/* Whether an eps that is 5% away fits as well, or beside 0, the smallest that models use. */
static bool is_eps_rough(const problem *p, const sample *s, const theory *t) {
    const double eps = t->of[RMS_EPS];
    if (eps == p->stated.of[RMS_EPS]) return false;
    theory above = *t, below = *t;
    above.of[RMS_EPS] = eps > 0 ? eps * 1.05 : 1e-12;
    below.of[RMS_EPS] = eps / 1.05;
    return cannot_tell(p, s, t, &above) || (eps > 0 && cannot_tell(p, s, t, &below));
}

/* dweight has no rows to sample, so it is offered the theories of the other results. */
static rms_status inherit(const problem *p, const shortlist *others, verdict *v) {
    v->found = (shortlist){v->of_stated.wrong == 0, .theories = {p->stated}};
    rms_status status = RMS_OK;
    for (int i = 0; i < others->count && !status && v->found.count == 0; i++) {
        theory *t = &v->found.theories[0];
        *t = others->theories[i];
        t->of[OUTPUT_DTYPE] = p->stated.of[OUTPUT_DTYPE];
        status = take_survey(p, t, NULL, &v->of_best);
        v->found.count = v->of_best.wrong == 0;
    }
    return status;
}

/* Says what the rows are too large to show. */
static void advise_on_eps(const problem *p, const sample *s, const verdict *v, text advice) {
    const theory *best = &v->found.theories[0];
    const bool was_fitted = best->of[RMS_EPS] != p->stated.of[RMS_EPS];
    if (!was_fitted && !is_right(p, v)) return;
    if (*advice.start || p->target == RMS_SUM) return;
    theory other = *best, next = *best;
    for (int i = 0; i < (was_fitted ? 1 : 5); i++) {
        next.of[RMS_EPS] *= was_fitted ? 1.25 : 10;
        if (next.of[RMS_EPS] == 0) next.of[RMS_EPS] = p->stated.of[RMS_EPS] / 10;
        if (!cannot_tell(p, s, best, &next)) break;
        other = next;
    }
    if (is_same(best, &other)) return;
    say(advice, "an eps of %.3g would fit these rows too; ", other.of[RMS_EPS]);
    say_advice(advice, best, &other);
}

static void say_cause(const problem *p, const verdict *v, rms_explanation *e) {
    const text cause = TEXT(e->cause);
    const theory *theories = v->found.theories;
    if (*e->cause) say(cause, "; ");
    if (p->target != RMS_Y) say(cause, "%s: ", name_of(p->target));
    if (v->found.count > 1 || v->found.is_tentative) say(cause, "the data cannot tell whether ");
    for (int i = 0; i < v->found.count; i++) {
        if (i > 0) say(cause, "; or whether ");
        say_theory(cause, p, &theories[i]);
        if (i > 0) say_advice(TEXT(e->advice), &theories[0], &theories[i]);
    }
    if (v->found.count == 1 && v->found.is_tentative) {
        say(cause, "; or whether that fits by chance");
        say_advice(TEXT(e->advice), &p->stated, &theories[0]);
    }
    if (is_explained(v)) return;
    if (v->found.count > 0) say(cause, "; apart from that, ");
    say_places(cause, p, v->found.count > 0 ? &v->of_best : &v->of_stated);
}

/* A result may be stored wider than it was computed, as bf16 must be in a .npy file. */
static rms_status state_output_dtype(problem *p, const sample *s, rms_dtype asked) {
    const rms_dtype stored = rms_tensor_dtype(p->call.tensors[p->target]);
    p->stated.of[OUTPUT_DTYPE] = stored;
    if (rms_dtype_size(asked) >= rms_dtype_size(stored)) return RMS_OK;
    double *values = NULL;
    const rms_status status = is_one_row(p->target) ? read_columns(p, p->target, &values) : RMS_OK;
    if (!status &&
        (values ? holds_only(values, p->width, asked) : sample_holds_only(p, s, p->target, asked)))
        p->stated.of[OUTPUT_DTYPE] = asked;
    rms_free(values);
    return status;
}

/* Adds one result to the explanation, and the theory that explains it to `causes`. */
static rms_status explain_result(problem *p, rms_error_map *map, shortlist *causes,
                                 rms_explanation *e) {
    const bool has_rows = !is_one_row(p->target);
    sample *s = rms_allocate(1, sizeof *s);
    if (!s) return RMS_ERROR_MEMORY;
    verdict v = {0};
    rms_status status = has_rows ? spread_sample(p, s) : RMS_OK;
    if (!status) status = state_output_dtype(p, s, p->call.dtypes[p->target]);
    if (!status) status = take_survey(p, &p->stated, map, &v.of_stated);
    if (!status) status = has_rows ? investigate(p, s, &v) : inherit(p, causes, &v);
    for (int i = 0; i < v.found.count && has_rows && !status; i++)
        v.found.theories[i].is_eps_rough = is_eps_rough(p, s, &v.found.theories[i]);
    if (!status) {
        const theory *best = is_explained(&v) ? &v.found.theories[0] : &p->stated;
        e->wrong[p->target] = v.of_stated.wrong;
        e->dtypes[p->target] = (rms_dtype)best->of[OUTPUT_DTYPE];
        say_evidence(TEXT(e->evidence), p, &v.of_stated);
        if (!is_right(p, &v)) {
            if (v.of_stated.wrong == 0) say(TEXT(e->evidence), ", but the rows all err one way");
            say_cause(p, &v, e);
            e->passed = false;
            if (is_explained(&v) && causes->count < MOST_RIVALS)
                causes->theories[causes->count++] = *best;
        }
        if (has_rows && is_explained(&v)) advise_on_eps(p, s, &v, TEXT(e->advice));
    }
    free_sample(s);
    rms_free(s);
    return status;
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
        return rms_set_error(RMS_ERROR_ARGUMENT, "%s cannot be judged without %s", name_of(r),
                             name_of(lacking));
    const rms_shape shape = rms_tensor_shape(result),
                    wanted = rms_tensor_shape(call->tensors[role->like]);
    if (rms_same_rows(shape, wanted)) return RMS_OK;
    return rms_set_error(RMS_ERROR_ARGUMENT, "%s has shape %s, but %s has %s", name_of(r),
                         rms_shape_format(shape).text, name_of(role->like),
                         rms_shape_format(wanted).text);
}

static rms_status state_problem(const rms_args *given, problem *p) {
    rms_args *call = &p->call;
    rms_status status = rms_struct_read("rms_args", RMS_END_OF(rms_args, scratch_size), given,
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
        rms_struct_read("rms_explain_args", RMS_END_OF(rms_explain_args, user) + sizeof(void *),
                        given, given->size, &args, sizeof args);
    if (status) return status;
    if (!args.call) return rms_set_error(RMS_ERROR_ARGUMENT, "rms_explain needs a call");
    block blocks[RMS_ROLES] = {0};
    problem p = {.from = {args.reader, args.user}, .blocks = blocks};
    status = state_problem(args.call, &p);

    rms_explanation e = {.passed = true};
    memcpy(e.options, p.call.options, sizeof e.options);
    memcpy(e.dtypes, p.call.dtypes, sizeof e.dtypes);
    shortlist causes = {0};
    EACH_OUTPUT (r) {
        p.target = r;
        if (!status && p.call.tensors[r])
            status = explain_result(&p, args.maps ? &args.maps[r] : NULL, &causes, &e);
    }
    for (int i = 0; i < causes.count && !status && !e.reproduced; i++)
        status = reproduce(&p, causes.theories[i], &e);
    if (!status) give_report(explanation, size, &e, sizeof e);
    rms_free(p.weight);
    rms_free(p.squares);
    EACH_ROLE (r) rms_free(blocks[r].values);
    return status;
}
