/* One theory against every element, and where it fails. */
#include "grid.h"

typedef struct column {
    bool is_wrong;
    range factor;                 /* that would mend it in the wrong rows so far */
    double sum, magnitude, error; /* of dweight's terms */
} column;

typedef struct surveyor {
    const problem *p;
    survey *found;
    rms_error_map *map;
    column *columns;
    range *readings;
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
    for (int64_t i = s->start; i < s->end; i++) {
        double error;
        const double term = dweight_term(s, i, &error);
        column *c = &v->columns[i];
        c->sum += term;
        c->magnitude += fabs(term);
        c->error += error + of_r * fabs(term);
    }
}

/* Its rows may be added in any order: noise at the size of the terms, and drift at the sum's. */
static rms_status judge_dweight(surveyor *v, const span *s) {
    double *values = NULL;
    const rms_status status = read_columns(v->p, RMS_DWEIGHT, &values);
    const double rows = (double)v->p->rows;
    range common = ANY;
    for (int64_t i = 0; i < v->p->width && !status; i++) {
        const column *c = &v->columns[i];
        const double error =
            c->error + s->u * (3.5 * sqrt(rows) * c->magnitude + rows / 2 * fabs(c->sum));
        range sums = rounded_from(fabs(values[i]), fabs(values[i]), s->output, false);
        if (!signbit(values[i]) != !signbit(c->sum)) sums = (range){-sums.high, -sums.low};
        range factor = divide(sums, fabs(c->sum), error);
        if (!isfinite(c->sum) || isnan(values[i]))
            factor = isfinite(c->sum) || isfinite(values[i]) ? NONE : ANY;
        common = meet(common, factor);
        const double ulp = fabs(values[i] - c->sum) / gap_above(c->magnitude, s->output);
        const bool is_right = factor.low <= 1 && factor.high >= 1;
        if (v->map) add_to_map(v->map, i, isnan(ulp) && !is_right ? INFINITY : ulp);
        if (is_right) continue;
        if (v->found->wrong == 0) v->found->first_expected = round_to(c->sum, s->output);
        add_wrong(v, 0, i, values[i]);
    }
    v->rows_agree =
        !is_empty(common) && common.low > 0 && common.high < INFINITY && v->p->width >= LISTED;
    widen(&v->found->row_factors, middle(common));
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
    v.readings = rms_allocate((size_t)p->width, sizeof(range) + sizeof(column));
    if (!v.readings) return RMS_ERROR_MEMORY;
    v.columns = (column *)(v.readings + p->width);
    for (int64_t i = 0; i < p->width; i++) v.columns[i].factor = ANY;
    const bool is_dweight = p->target == RMS_DWEIGHT;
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
        if (found->wrong > before) add_index(&found->rows, index);
    }
    if (!status && is_dweight) status = judge_dweight(&v, &s);
    conclude(&v);
    free_row(&r);
    rms_free(v.readings);
    return status;
}
