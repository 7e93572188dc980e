/* Theories and surveys, in words. */
#include <inttypes.h>
#include <stdarg.h>

#include "check/explain/formula/rounding.h"

void say(text to, const char *format, ...) {
    const size_t used = strlen(to.start);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(to.start + used, to.size - used, format, arguments);
    va_end(arguments);
}

static void say_option(text to, int knob, double value, double stated, bool is_rough) {
    const rms_option_info *option = &rms_options[knob];
    const char *name = option->field.name;
    if (option->type == RMS_AS_CHOICE) {
        say(to, "%s is %s, not %s", name, option->choices[(int)value],
            option->choices[(int)stated]);
    } else if (option->type == RMS_AS_COUNT) {
        say(to, "%s is %.0f, not %.0f", name, most(value, 1), most(stated, 1));
    } else if (option->type == RMS_AS_NUMBER) {
        say(to, "%s is %s%.9g, not %.9g", name, is_rough ? "about " : "", value, stated);
    } else if (value != 0) {
        say(to, "there is an early rounding to %s, before the weight",
            rms_dtype_name((rms_dtype)value));
    } else {
        say(to, "there is no early rounding before the weight");
    }
}

static void say_tail(text to, double columns, const char *fate) {
    say(to, "%sthe last ", strstr(to.start, "dropped") ? "" : "a dropped tail: ");
    columns == 1 ? say(to, "column is %s", fate) : say(to, "%.0f columns are %s", columns, fate);
}

static void say_knob(text to, const problem *p, const theory *t, int knob) {
    const double value = t->of[knob];
    static const char *const gradients[] = {
        [MEAN_TERM] = "the gradient has LayerNorm's mean term: mean(dy * weight) is subtracted",
        [CONSTANT_ROOT] = "the gradient treats the root as a constant",
        [ROUNDED_PRODUCT] =
            "dy * weight is rounded to 16 bits, as autograd does after an early rounding"};
    const char *dtype = rms_dtype_name(dtype_in(knob < INPUT_DTYPE || knob == FACTOR ? 0 : value));
    const bool is_narrow = knob == SQUARES_DTYPE && rms_dtype_size(dtype_in(value)) == 2;
    switch (knob) {
    case INPUT_DTYPE: say(to, "the inputs are rounded to %s", dtype); break;
    case SUM_DTYPE:
        say(to,
            value == RMS_F32 ? "the residual sum is normalized before rounding, in %s"
                             : "the residual sum is rounded to %s",
            dtype);
        break;
    case WEIGHT_DTYPE:
        value != 0 ? say(to, "the weight is rounded to %s", dtype)
                   : say(to, "no weight is applied");
        break;
    case OUTPUT_DTYPE: say(to, "the output is rounded to %s", dtype); break;
    case MEAN:
        say(to, value == CENTRED
                    ? "the mean is subtracted, as in LayerNorm"
                    : "the mean is subtracted in the statistic, which makes it a variance");
        break;
    case SCALE_DTYPE: say(to, "weight + offset is rounded to %s", dtype); break;
    case TRUNCATION: say(to, "values are truncated, not rounded to nearest"); break;
    case UNWRITTEN_TAIL: say_tail(to, value, "wrong, as if not written"); break;
    case GRADIENT: say(to, "%s", gradients[(int)value]); break;
    case UNROUNDED_SUM: say(to, "the statistic takes the residual sum before rounding"); break;
    case SQUARES_DTYPE:
        say(to,
            is_narrow ? "the statistic's squares are kept in 16 bits (%s)"
                      : "the squares underflow %s",
            dtype);
        break;
    case OVERFLOWS: say(to, "the squares overflow %s", dtype); break;
    case EPS_OUTSIDE: say(to, "eps is added outside the root"); break;
    case ONE_FEWER: say(to, "the sum of squares is divided by n - 1"); break;
    case UNSUMMED_TAIL: say_tail(to, fabs(value), "left out of the statistic"); break;
    case FACTOR: say(to, "every row is scaled by %.15g", value); break;
    case NARROW_STATISTIC: say(to, "the statistic is kept in 16 bits (%s)", dtype); break;
    default: say_option(to, knob, value, p->stated.of[knob], knob == RMS_EPS && t->is_eps_rough);
    }
}

void add_code(rms_explanation *e, const char *code) {
    for (int i = 0; i < e->code_count; i++)
        if (strcmp(e->codes[i], code) == 0) return;
    if (e->code_count < RMS_MAX_CAUSE_CODES) e->codes[e->code_count++] = code;
}

static const char *code_of(int knob, double value) {
    switch (knob) {
    case INPUT_DTYPE: return "inputs-rounded";
    case SUM_DTYPE: return value == RMS_F32 ? "sum-not-rounded" : "sum-rounded";
    case WEIGHT_DTYPE: return value != 0 ? "weight-rounded" : "no-weight";
    case OUTPUT_DTYPE: return "output-rounded";
    case MEAN: return value == CENTRED ? "mean-subtracted" : "variance";
    case SCALE_DTYPE: return "scale-rounded";
    case TRUNCATION: return "truncation";
    case UNWRITTEN_TAIL: return "unwritten-tail";
    case GRADIENT:
        if (value == MEAN_TERM) return "gradient-mean-term";
        return value == CONSTANT_ROOT ? "gradient-constant-root" : "gradient-product-rounded";
    case UNROUNDED_SUM: return "statistic-of-unrounded-sum";
    case SQUARES_DTYPE:
        return rms_dtype_size(dtype_in(value)) == 2 ? "squares-in-16-bits" : "squares-underflow";
    case OVERFLOWS: return "squares-overflow";
    case EPS_OUTSIDE: return "eps-outside-root";
    case ONE_FEWER: return "n-minus-1";
    case UNSUMMED_TAIL: return "unsummed-tail";
    case FACTOR: return "common-factor";
    case NARROW_STATISTIC: return "statistic-in-16-bits";
    default: return option_name(knob);
    }
}

static void say_theory(rms_explanation *e, const problem *p, const theory *t) {
    const text to = TEXT(e->cause);
    int said = 0;
    for (int knob = 0; knob < KNOBS; knob++) {
        if (t->of[knob] == p->stated.of[knob] || knob == DX_ROUNDING) continue;
        if (said++) say(to, ", and ");
        say_knob(to, p, t, knob);
        add_code(e, code_of(knob, t->of[knob]));
    }
}

static void say_indices(text to, const char *noun, const index_list *list) {
    say(to, "%s%s ", noun, list->total > 1 ? "s" : "");
    for (int i = 0; i < list->count; i++) {
        say(to, "%s%" PRId64, i ? ", " : "", list->runs[i][0]);
        if (list->runs[i][1] > list->runs[i][0]) say(to, " to %" PRId64, list->runs[i][1]);
    }
    if (list->total > list->listed) say(to, " and %" PRId64 " more", list->total - list->listed);
}

static void say_elements(text to, const problem *p, const survey *s) {
    say(to, "element%s", s->wrong > 1 ? "s" : "");
    for (int i = 0; i < s->wrong && i < LISTED; i++) {
        say(to, "%s [", i ? "," : "");
        if (!is_broadcast(p->target)) say(to, "%" PRId64 ", ", s->elements[i][0]);
        say(to, "%" PRId64 "]", s->elements[i][1]);
    }
    if (s->wrong > LISTED) say(to, " and %" PRId64 " more", s->wrong - LISTED);
}

static void say_factors(rms_explanation *e, const char *noun, range factors) {
    const text to = TEXT(e->cause);
    if (factors.high <= factors.low * (1 + 1e-6)) {
        add_code(e, "common-factor");
        say(to, "off by a factor of %.7g", factors.low);
    } else {
        add_code(e, strcmp(noun, "row") == 0 ? "row-factors" : "column-factors");
        say(to, "off by a factor for each %s, from %.7g to %.7g", noun, factors.low, factors.high);
    }
}

/* A few elements are listed. More are called rows or columns if they fill those, and spare others.
 */
static void say_places(rms_explanation *e, const problem *p, const survey *s) {
    const text to = TEXT(e->cause);
    const int64_t all_rows = is_broadcast(p->target) ? 1 : p->rows;
    const double rows = most((double)s->rows.total, 1), columns = (double)s->columns.total;
    const double wrong = (double)s->wrong;
    const bool in_columns =
        columns < (double)p->width && wrong > 1 && wrong > columns * (double)all_rows * 0.6;
    const bool in_rows =
        rows < (double)all_rows && wrong > 1 && wrong > rows * (double)p->width * 0.6;
    const bool is_tail = s->columns.count == 1 && s->columns.runs[0][1] == p->width - 1;
    const bool by_rows = wrong > LISTED && !is_empty(s->row_factors),
               by_columns = wrong > LISTED && !is_empty(s->column_factors);
    bool is_plural = true;
    say(to, "no known cause fits: ");
    if (rows < (double)all_rows &&
        (by_rows ||
         (in_rows && (!in_columns || rows / (double)all_rows < columns / (double)p->width)))) {
        say_indices(to, "row", &s->rows);
        add_code(e, "wrong-rows");
        is_plural = rows > 1;
    } else if (!by_rows && in_columns &&
               (columns <= (double)p->width / 2 || s->columns.count == 1)) {
        say_indices(to, "column", &s->columns);
        if (is_tail && columns > 1) say(to, ", the tail,");
        add_code(e, "wrong-columns");
        is_plural = columns > 1;
    } else if (s->wrong <= LISTED || wrong < (double)(all_rows * p->width) / 1000) {
        add_code(e, "wrong-elements");
        say_elements(to, p, s);
        is_plural = s->wrong > 1;
    } else {
        add_code(e, "wrong-elements");
        say(to, "%" PRId64 " elements", s->wrong);
        if (rows < (double)all_rows / 2) say(to, " in "), say_indices(to, "row", &s->rows);
        if (columns < (double)p->width / 2) say(to, " in "), say_indices(to, "column", &s->columns);
    }
    say(to, is_plural ? " are " : " is ");
    if (s->zeros == s->wrong || s->non_finite == s->wrong) {
        add_code(e, s->zeros ? "zeros" : "not-finite");
        say(to, s->zeros ? "zero" : "not finite");
    } else if (by_rows || by_columns) {
        say_factors(e, by_rows ? "row" : "column", by_rows ? s->row_factors : s->column_factors);
    } else {
        say(to, "wrong");
    }
}

void say_evidence(text to, const problem *p, const survey *s) {
    const int64_t count = rms_tensor_count(p->call.tensors[p->target]);
    say(to, "%s%s: ", *to.start ? "\n" : "", role_name(p->target));
    if (s->wrong > 0) {
        const int digits = p->stated.of[OUTPUT_DTYPE] == RMS_F64 ? 17 : 9;
        say(to, "%" PRId64 " of %" PRId64 " elements are beyond rounding", s->wrong, count);
        if (s->rows.total > 1 && s->rows.total <= p->rows / 2)
            say(to, ", in "), say_indices(to, "row", &s->rows);
        say(to, "; %s is %.*g, not %.*g",
            name_element(p->target, s->elements[0][0], s->elements[0][1]).text, digits,
            s->first_actual, digits, s->first_expected);
        return;
    }
    say(to, "each of %" PRId64 " elements is within rounding", count);
    if (p->stated.of[DX_ROUNDING] != ROUNDED_ONCE)
        say(to, ", given that its terms are rounded to %s before they are added",
            rms_dtype_name((rms_dtype)p->stated.of[OUTPUT_DTYPE]));
}

static const char *revealing_input(int knob) {
    switch (knob) {
    case RMS_EPS:
    case EPS_OUTSIDE:
    case ONE_FEWER:
    case FACTOR: return "rows whose sizes range from sqrt(eps) to 1";
    case RMS_WEIGHT_OFFSET:
    case WEIGHT_DTYPE: return "a random weight";
    case MEAN: return "rows with a large mean";
    case UNSUMMED_TAIL: return "large values in the last columns";
    default: return "more rows of random values";
    }
}

void say_revealing_input(text to, int knob) {
    if (!strstr(to.start, revealing_input(knob)))
        say(to, "%s%s", strstr(to.start, "try ") ? ", and " : "try ", revealing_input(knob));
}

void say_advice(text to, const theory *one, const theory *other) {
    for (int knob = 0; knob < KNOBS; knob++)
        if (one->of[knob] != other->of[knob]) say_revealing_input(to, knob);
}

static void say_no_cause(const problem *p, const verdict *v, rms_explanation *e) {
    const text cause = TEXT(e->cause);
    const theory *best = &v->found.theories[0];
    add_code(e, "no-known-cause");
    theory scaled = p->stated;
    scaled.of[FACTOR] = best->of[FACTOR];
    if (p->target == RMS_Y && v->found.count > 0 && is_same(&scaled, best)) {
        say(cause, "no known cause fits: ");
        say_theory(e, p, best);
    } else if (v->of_stated.wrong > 0) {
        say_places(e, p, &v->of_stated);
    } else {
        say(cause, "no known cause fits");
    }
    /* Known faults may fit too, but only because these rows are too alike to refute them. */
    for (int i = 1; i < v->found.count; i++)
        if (v->found.theories[i].of[FACTOR] == 0) say_revealing_input(TEXT(e->advice), FACTOR);
}

void say_cause(const problem *p, const verdict *v, rms_explanation *e) {
    const text cause = TEXT(e->cause);
    const theory *theories = v->found.theories;
    if (*e->cause) say(cause, "; ");
    if (p->target != RMS_Y) say(cause, "%s: ", role_name(p->target));
    if (!has_known_cause(&v->found)) {
        say_no_cause(p, v, e);
        return;
    }
    if (v->found.count > 1 || v->found.is_tentative) {
        add_code(e, "ambiguous");
        say(cause, "the data cannot tell whether ");
    }
    for (int i = 0; i < v->found.count; i++) {
        if (i > 0) say(cause, "; or whether ");
        say_theory(e, p, &theories[i]);
        if (i > 0) say_advice(TEXT(e->advice), &theories[0], &theories[i]);
    }
    if (v->found.count == 1 && v->found.is_tentative) {
        say(cause, "; or whether that fits by chance");
        say_advice(TEXT(e->advice), &p->stated, &theories[0]);
    }
}
