/* The few rows that theories are tried on. */
#include "check/explain/explain.h"

enum { SPREAD_ELEMENTS = 1 << 19 };

rms_status add_point(const problem *p, sample *s, int64_t index, int64_t column) {
    if (s->count == MOST_POINTS) return RMS_OK;
    row *r = s->rows;
    while (r < s->rows + s->row_count && r->index != index) r++;
    s->points[s->count++] = (struct point){r, column};
    if (r < s->rows + s->row_count) return RMS_OK;
    s->row_count++;
    return read_row(p, index, r);
}

rms_status spread_sample(const problem *p, sample *s) {
    const int64_t rows = (int64_t)least(
        (double)p->rows, least(SPREAD_POINTS, most(2, SPREAD_ELEMENTS / (double)p->width)));
    rms_status status = RMS_OK;
    for (int64_t i = 0; i < SPREAD_POINTS && !status; i++) {
        /* Columns in an order that reaches each row's other groups. */
        const int64_t column = (int64_t)(mix_bits((uint64_t)i) % (uint64_t)p->width);
        status = add_point(p, s, i % rows * p->rows / rows, column);
    }
    return status;
}

void free_sample(sample *s) {
    for (int i = 0; i < s->row_count; i++) free_row(&s->rows[i]);
}

bool span_of_point(const problem *p, const theory *t, const sample *s, int point, span *found) {
    const int64_t n = p->width / (int64_t)most(t->of[RMS_GROUPS], 1);
    const struct point *at = &s->points[point];
    for (const struct point *other = s->points; other < at; other++)
        if (other->row == at->row && other->column / n == at->column / n) return false;
    *found = span_at(p, t, at->row, at->column);
    return true;
}

bool sample_holds_only(const problem *p, const sample *s, rms_role r, rms_dtype dtype) {
    for (int i = 0; i < s->row_count; i++)
        if (s->rows[i].of[r] && !holds_only(s->rows[i].of[r], p->width, dtype)) return false;
    return true;
}
