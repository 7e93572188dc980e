/* One theory against every element, and where it fails. */
#include "check/explain/formula/rounding.h"

typedef struct column {
    bool is_wrong;
    range factor; /* that would mend it in the wrong rows so far */
} column;

typedef struct dweight_column {
    column_sum terms;
    double rounded_sums[ROUNDED_SUMS];
    double eps_slope; /* the derivative of the sum with respect to eps */
} dweight_column;

typedef struct surveyor {
    const problem *p;
    survey *found;
    rms_error_map *map;
    column *columns;
    range *readings;         /* for a result with rows */
    dweight_column *dweight; /* for the other */
    bool rows_agree;
    range statistics;
} surveyor;

static void add_index(index_list *list, int64_t index) {
    int64_t *last = list->runs[list->count ? list->count - 1 : 0];
    const bool is_listed = list->listed == list->total;
    if (list->count > 0 && is_listed && last[1] == index - 1) {
        last[1] = index;
        list->listed++;
    } else if (list->count < LISTED) {
        last = list->runs[list->count++];
        last[0] = last[1] = index;
        list->listed++;
    }
    list->total++;
}

static void add_wrong(const surveyor *v, int64_t index, int64_t i, double actual) {
    survey *found = v->found;
    if (found->wrong < LISTED)
        found->elements[found->wrong][0] = index, found->elements[found->wrong][1] = i;
    if (found->wrong++ == 0) found->first_actual = actual;
    found->zeros += actual == 0;
    found->non_finite += !isfinite(actual);
    v->columns[i].is_wrong = true;
}

static void widen(range *r, double value) {
    *r = (range){least(r->low, value), most(r->high, value)};
}

/* Marks the elements that no r in the range gives. */
static void mark(const surveyor *v, const span *s, range allowed) {
    const range inverse = {1 / allowed.high, 1 / allowed.low};
    for (int64_t i = s->start; i < s->end; i++) {
        const range seen = v->readings[i],
                    factor = {seen.low * inverse.low, seen.high * inverse.high};
        v->columns[i].factor = is_empty(seen) ? NONE : meet(v->columns[i].factor, factor);
        if (!is_empty(meet(seen, allowed))) continue;
        if (v->found->wrong == 0) v->found->first_expected = round_to(expected_at(s, i), s->output);
        add_wrong(v, s->row->index, i, s->row->of[s->p->target][i]);
    }
}

static void survey_span(surveyor *v, const span *s) {
    survey *found = v->found;
    const sighting seen = sight(s, v->readings);
    for (int64_t i = s->start; v->map && i < s->end; i++)
        add_to_map(v->map, s->row->index * s->p->width + i, error_at(s, i));
    if (s->r > v->statistics.high) found->extreme_rows[0] = s->row->index;
    if (s->r < v->statistics.low) found->extreme_rows[1] = s->row->index;
    widen(&v->statistics, s->r);
    measure_closeness(*s, seen.narrow_r > 0 ? seen.narrow_r : s->r, &found->closeness);
    if (seen.fits) return;
    v->rows_agree &= !is_empty(seen.seen) && seen.seen.low > 0 && seen.seen.high < INFINITY;
    widen(&found->row_factors, middle(seen.seen) / s->r);

    /* If each element could be right alone, the wrong ones are those that leave the others' r. */
    const int64_t before = found->wrong;
    const bool has_r = s->r > 0 && s->r < INFINITY;
    const double slack =
        seen.slack > 0 ? seen.slack : noise_of(s, s->u) + drift_of(s, s->arithmetic);
    mark(v, s, around(has_r ? s->r : 1, slack));
    if (found->wrong > before) return;
    const double likeliest = most(s->r * (1 - slack), least(s->r * (1 + slack), likeliest_r(s)));
    mark(v, s, around(likeliest, 0));
    if (found->wrong == before)
        add_wrong(v, s->row->index, s->start, s->row->of[s->p->target][s->start]);
}

static void add_dweight_terms(const surveyor *v, const span *s) {
    const double narrow = s->knobs[NARROW_STATISTIC];
    const rms_dtype dtype = narrow != 0 ? dtype_in(narrow) : s->arithmetic;
    const double of_r = noise_of(s, most(s->u, unit_of(dtype))) + drift_of(s, dtype);
    const bool rounds_terms = dtype_of_terms(s) != RMS_DTYPE_NONE;
    for (int64_t i = s->start; i < s->end; i++) {
        double error;
        const double term = dweight_term(s, i, &error);
        dweight_column *c = &v->dweight[i];
        add_term(&c->terms, term, error + of_r * fabs(term), s->row->index + 1);
        c->eps_slope -= term * s->r * s->r / 2;
        if (rounds_terms) add_rounded_terms(s, i, of_r, c->rounded_sums);
    }
}

/* The rows may be added in any order: noise at the size of the terms, and drift at that of the
 * partial sums. That outgrows a long sum, where the statistical bound takes over. */
static double dweight_tolerance(const span *s, const dweight_column *c, int64_t count) {
    const double rows = (double)count, sum = c->terms.sum;
    const double any_order =
        c->terms.errors + s->u * (3.5 * sqrt(rows) * c->terms.magnitudes + rows * c->terms.peak);
    if (s->arithmetic == RMS_F64) return any_order;
    /* Rows that repeat are rounded alike, so their errors are measured and not taken for noise. */
    double measured = 0;
    for (int k = 0; k < ROUNDED_SUMS && dtype_of_terms(s); k++)
        measured = most(measured, fabs(c->rounded_sums[k] - sum));
    return fmin(any_order, likely_error(&c->terms, count) + measured);
}

static rms_status judge_dweight(surveyor *v, const span *s) {
    double *values = NULL;
    const rms_status status = read_columns(v->p, RMS_DWEIGHT, &values);
    const double eps = v->p->stated.of[RMS_EPS], eps_step = eps > 0 ? eps : RMS_DEFAULT_EPS;
    range common = ANY;
    v->found->hides_eps = true;
    for (int64_t i = 0; i < v->p->width && !status; i++) {
        const column_sum *c = &v->dweight[i].terms;
        const double error = dweight_tolerance(s, &v->dweight[i], v->p->rows);
        if (fabs(v->dweight[i].eps_slope) * eps_step > error + gap_above(c->sum, s->output))
            v->found->hides_eps = false;
        add_to_closeness(&v->found->closeness, values[i], c->sum);
        range sums = rounded_from(fabs(values[i]), fabs(values[i]), s->output, false);
        if (!signbit(values[i]) != !signbit(c->sum)) sums = (range){-sums.high, -sums.low};
        range factor = divide(sums, fabs(c->sum), error);
        if (!isfinite(c->sum) || isnan(values[i]))
            factor = isfinite(c->sum) || isfinite(values[i]) ? NONE : ANY;
        common = meet(common, factor);
        const double ulp = fabs(values[i] - c->sum) / gap_above(c->magnitudes, s->output);
        const bool is_right = factor.low <= 1 && factor.high >= 1;
        if (v->map) add_to_map(v->map, i, isnan(ulp) && !is_right ? INFINITY : ulp);
        if (is_right) continue;
        if (v->found->wrong == 0) v->found->first_expected = round_to(c->sum, s->output);
        add_wrong(v, 0, i, values[i]);
    }
    v->rows_agree =
        !is_empty(common) && common.low > 0 && common.high < INFINITY && v->p->width >= LISTED;
    widen(&v->found->row_factors, middle(common));
    finish_row(&v->found->closeness);
    rms_free(values);
    return status;
}

static void conclude(const surveyor *v) {
    survey *found = v->found;
    bool columns_agree = found->rows.total >= LISTED && found->rows.total == v->p->rows;
    for (int64_t i = 0; i < v->p->width; i++) {
        const column *c = &v->columns[i];
        if (!c->is_wrong) continue;
        add_index(&found->columns, i);
        columns_agree &= !is_empty(c->factor) && c->factor.high < INFINITY;
        widen(&found->column_factors, middle(c->factor));
    }
    if (!columns_agree) found->column_factors = NONE;
    if (!v->rows_agree) found->row_factors = NONE;
}

rms_status take_survey(const problem *p, const theory *t, rms_error_map *map, survey *found) {
    *found = (survey){.row_factors = NONE, .column_factors = NONE};
    surveyor v = {p, found, map, .rows_agree = true, .statistics = NONE};
    const bool is_dweight = p->target == RMS_DWEIGHT;
    const size_t own_size = is_dweight ? sizeof(dweight_column) : sizeof(range);
    v.columns = rms_allocate((size_t)p->width, sizeof(column) + own_size);
    if (!v.columns) return RMS_ERROR_MEMORY;
    v.readings = (range *)(v.columns + p->width);
    v.dweight = (dweight_column *)(v.columns + p->width);
    for (int64_t i = 0; i < p->width; i++) v.columns[i].factor = ANY;
    if (map) start_map(map, is_dweight ? 1 : p->rows, p->width);

    row r = {0};
    span s = {0};
    rms_status status = RMS_OK;
    for (int64_t index = 0; index < p->rows && !status; index++) {
        const int64_t before = found->wrong;
        status = read_row(p, index, &r);
        for (int64_t start = 0; start < p->width && !status; start = s.end) {
            s = span_at(p, t, &r, start);
            settle(&s);
            is_dweight ? add_dweight_terms(&v, &s) : survey_span(&v, &s);
        }
        finish_row(&found->closeness);
        if (found->wrong > before) add_index(&found->rows, index);
    }
    if (!status && is_dweight) status = judge_dweight(&v, &s);
    conclude(&v);
    free_row(&r);
    rms_free(v.columns);
    return status;
}
