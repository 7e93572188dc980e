/* Which results are right: the reference's values, and the error bounds of docs/numerics.md. The
 * names follow that page. A bound becomes a range of reals, and a result must be the nearest value
 * of its dtype to one of them, which needs no special case for overflow or for 16 bits. */
#include <math.h>

#include "check/internal.h"

/* On the widest cases, the worst case of a sum in order would allow dx to be 7% off. On their
 * random values, no order comes near the error of this many roundings. */
enum { MOST_TYPICAL_DEPTH = 1 << 15 };

typedef struct oracle {
    spec spec; /* with the stored sum, if there is one, as x */
    arrays inputs;
    int64_t n;          /* the width of a group */
    bool before, after; /* where the gate is, if there is one */
    double *xhat, *scale;
    double least_gate; /* below this, an activation has f32's limits */
    double flushed;    /* a magnitude that covers an input taken for zero; 0 unless it may be */
    double u, underflow, d, dweight_additions;
    double most_y_ulp;
    expectation *e;
} oracle;

static double ceil_log2(int64_t n) { return n > 1 ? 64 - __builtin_clzll((uint64_t)n - 1) : 0; }

static int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

static void choose_constants(oracle *o, uint32_t promises) {
    const spec *s = &o->spec;
    const int64_t n = o->n = s->width / (int64_t)fmax(s->options[RMS_GROUPS], 1),
                  rows = all_rows(s);
    o->before = s->dtypes[RMS_GATE] && s->options[RMS_GATE_ORDER] == RMS_GATE_BEFORE;
    o->after = s->dtypes[RMS_GATE] && !o->before;
    const bool in_f64 = only_f64(s), tight = promises & RMS_PROMISE_ACCURATE && !in_f64;
    const bool flushes = promises & RMS_FLUSHES_SUBNORMALS && !in_f64;
    /* In f64 the reference errs as much as the backend, so `u` is doubled. */
    o->u = in_f64 ? 0x1p-52 : 0x1p-24;
    o->underflow = in_f64 ? 0x1p-1073 : flushes ? 0x1p-126 : 0x1p-149;
    o->flushed = flushes ? o->underflow / o->u : 0;
    o->least_gate = 128 * o->underflow / o->u;
    o->d = tight ? 10 + ceil_log2(ceil_div(n, 256)) : (double)n + 8;
    if (s->typical && !in_f64) o->d = fmin(o->d, MOST_TYPICAL_DEPTH);
    if (s->dtypes[RMS_GATE]) o->d += 32;
    const int64_t cap = clamp((int64_t)exp2(21 - ceil_log2(n)), 256, 8192);
    const int64_t block = clamp(tight ? ceil_div(rows, cap) : rows, 8, INT64_MAX);
    o->dweight_additions = (double)block + ceil_log2(ceil_div(rows, block));
    o->most_y_ulp = tight && s->typical && !s->dtypes[RMS_GATE] ? 6 : INFINITY;
}

static double input(const oracle *o, rms_role r, int64_t index) {
    return o->inputs.of[r] ? rms_load(o->inputs.of[r], o->spec.dtypes[r], index) : 0;
}

static void allow(expectation *e, rms_role r, int64_t index, double error) {
    e->low[r][index] = e->exact[r][index] - error;
    e->high[r][index] = e->exact[r][index] + error;
}

/* A sum may be rounded to its dtype directly, or through f32. */
static void bound_sum(const spec *s, const arrays *inputs, double slack, expectation *e) {
    for (int64_t i = 0; i < count_of(s, RMS_SUM); i++) {
        const double exact = rms_load(inputs->of[RMS_X], s->dtypes[RMS_X], i) +
                             rms_load(inputs->of[RMS_RESIDUAL], s->dtypes[RMS_RESIDUAL], i);
        const double other = only_f64(s) ? exact : rms_round(exact, RMS_F32);
        e->exact[RMS_SUM][i] = exact;
        e->low[RMS_SUM][i] = fmin(exact, other) - slack;
        e->high[RMS_SUM][i] = fmax(exact, other) + slack;
    }
}

static double f32_ulp(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits &= infinity_bits(RMS_F64);
    memcpy(&value, &bits, sizeof bits);
    return value * 0x1p-23;
}

/* The gate's activation, and the magnitudes that count in the bounds. All 1 without a gate. */
typedef struct gate {
    double a, size, slope_terms;
} gate;

static gate gate_at(const oracle *o, int64_t at) {
    if (!o->spec.dtypes[RMS_GATE]) return (gate){1, 1, 1};
    const double z = input(o, RMS_GATE, at), e = exp(-fabs(z)), least = o->least_gate;
    const double sigmoid = (z < 0 ? e : 1) / (1 + e), slope = e / (1 + e) / (1 + e);
    const bool silu = o->spec.options[RMS_GATE_ACTIVATION] == RMS_SILU;
    const double a = silu ? z * sigmoid : sigmoid;
    return (gate){a, fabs(a) + least, (silu ? sigmoid + fabs(z) * slope : slope) + least};
}

/* The magnitude of a product with the activation or its slope, which may underflow. */
static double times(const oracle *o, double value, double size) {
    return fabs(value) * size + o->underflow / o->u;
}

/* The reciprocal of r, which itself may be past f64's range. */
static double rms_of(const oracle *o, int64_t start) {
    int64_t largest = start;
    for (int64_t at = start; at < start + o->n; at++)
        if (fabs(o->xhat[at]) > fabs(o->xhat[largest])) largest = at;
    if (o->xhat[largest] == 0) return sqrt(o->spec.options[RMS_EPS]);
    return input(o, RMS_X, largest) * (o->before ? gate_at(o, largest).a : 1) / o->xhat[largest];
}

static double size_of_xhat(const oracle *o, int64_t at, double rms) {
    const double underflow = o->before ? times(o, input(o, RMS_X, at), o->least_gate) : 0;
    const double flushed = o->flushed * (o->before && o->flushed ? gate_at(o, at).size : 1);
    return fabs(o->xhat[at]) + fmax((underflow + flushed) / rms, 0); /* which drops a NaN */
}

static double size_of_dy(const oracle *o, int64_t at) {
    const double dy = fabs(input(o, RMS_DY, at)) + o->flushed;
    return o->after ? times(o, dy, gate_at(o, at).size) : dy;
}

/* These three take one group of one row. */
static void bound_y(const oracle *o, int64_t start) {
    const rms_dtype early = (rms_dtype)o->spec.options[RMS_EARLY_ROUNDING];
    const rms_dtype second =
        o->after && o->spec.dtypes[RMS_WEIGHT] == early ? early : RMS_DTYPE_NONE;
    const double rms = o->xhat && (o->before || o->flushed) ? rms_of(o, start) : 0;
    for (int64_t at = start, column = start % o->spec.width; at < start + o->n; at++, column++) {
        const double y = o->e->exact[RMS_Y][at], scale = o->scale[column];
        const double underflow = o->underflow * (1 + fabs(scale));
        if (!o->xhat) {
            const double worst = (o->d / 2 + 4) * o->u * fabs(y);
            const double typical = o->most_y_ulp * f32_ulp(y);
            allow(o->e, RMS_Y, at, (typical < worst ? typical : worst) + underflow);
            continue;
        }
        /* Rounding is monotonic, so the ends of xhat's range give the ends of y's. */
        const double xhat = o->xhat[at],
                     error = (o->d / 2 + 2) * o->u * size_of_xhat(o, at, rms) + o->underflow;
        double one = rms_round(xhat - error, early) * scale,
               other = rms_round(xhat + error, early) * scale;
        double last_steps = 2 * o->u * fmax(fabs(one), fabs(other)) + underflow +
                            2 * o->u * o->flushed * fabs(xhat);
        if (o->after) {
            const gate z = gate_at(o, at);
            const double low = rms_round(fmin(one, other) - last_steps, second);
            const double high = rms_round(fmax(one, other) + last_steps, second);
            last_steps = 16 * o->u * times(o, fmax(-low, high), z.size);
            one = low * z.a, other = high * z.a;
        }
        o->e->low[RMS_Y][at] = fmin(one, other) - last_steps;
        o->e->high[RMS_Y][at] = fmax(one, other) + last_steps;
    }
}

static void bound_dx_and_dgate(const oracle *o, int64_t start, double rms) {
    const double *scale = o->scale + start % o->spec.width, relative = (2.5 * o->d + 9) * o->u;
    double a = 0;
    for (int64_t i = 0; i < o->n; i++)
        a += size_of_dy(o, start + i) * (fabs(scale[i]) + o->flushed) *
             size_of_xhat(o, start + i, rms) / (double)o->n;
    if (o->flushed) a += o->flushed / rms; /* for the products in the sum */
    for (int64_t i = 0, at = start; i < o->n; i++, at++) {
        const gate z = gate_at(o, at);
        const double xhat = size_of_xhat(o, at, rms), weight = fabs(scale[i]) + o->flushed;
        const double g = size_of_dy(o, at) * weight;
        const double of_input =
            relative * ((g + xhat * a) / rms) + o->underflow + o->underflow * (1 + xhat + a) / rms;
        const double of_weighted =
            (o->d / 2 + 4) * o->u * xhat * weight + o->underflow * (1 + weight);
        const double of_dx = o->before ? of_input * z.size + o->underflow : of_input;
        if (o->spec.dtypes[RMS_DX])
            allow(o->e, RMS_DX, at, of_dx + relative * (fabs(input(o, RMS_DSUM, at)) + o->flushed));
        if (!o->spec.dtypes[RMS_DGATE]) continue;
        const double slope =
            times(o, fabs(input(o, o->before ? RMS_X : RMS_DY, at)) + o->flushed, z.slope_terms);
        allow(o->e, RMS_DGATE, at, (o->before ? of_input : of_weighted) * slope + o->underflow);
    }
}

static void add_dweight_terms(const oracle *o, int64_t start, double rms) {
    const int64_t count = o->spec.first_row + start / o->spec.width + 1;
    column_sum *sums = o->e->dweight_terms + start % o->spec.width;
    for (int64_t i = 0, at = start; i < o->n; i++, at++) {
        const double term = input(o, RMS_DY, at) * (o->after ? gate_at(o, at).a : 1) * o->xhat[at];
        const double dy = size_of_dy(o, at);
        const double error =
            (o->d / 2 + 4) * o->u * dy * size_of_xhat(o, at, rms) + o->underflow * (1 + dy);
        add_term(&sums[i], term, error, count);
    }
}

static void bound_dweight(const oracle *o, int64_t column) {
    const column_sum *c = &o->e->dweight_terms[column];
    const double old = fabs(input(o, RMS_DWEIGHT, column)) + o->flushed;
    const double worst = c->errors + o->dweight_additions * o->u * c->magnitudes;
    const double likely = only_f64(&o->spec) ? worst : likely_error(c, all_rows(&o->spec));
    const double of_old = (o->d / 2 + 4 + o->dweight_additions) * o->u * old;
    allow(o->e, RMS_DWEIGHT, column, fmin(worst, likely) + of_old);
}

/* Runs `s` on the reference with f64 outputs, and moves them into `exact`. A dweight that is
 * there already is added to, row by row, so pieces give the bits of one call. */
static rms_status compute(rms_device *reference, spec s, arrays inputs, double *exact[SLOTS]) {
    EACH_OUTPUT (r) s.dtypes[r] = s.dtypes[r] ? RMS_F64 : RMS_DTYPE_NONE;
    s.options[RMS_ACCUMULATE] = exact[RMS_DWEIGHT] != NULL;
    inputs.of[RMS_DWEIGHT] = exact[RMS_DWEIGHT];
    arrays outputs = {0};
    fault f = {0};
    rms_status status = run_trial(reference, &s, &inputs, &outputs, &f);
    rms_free(exact[RMS_DWEIGHT]);
    EACH_OUTPUT (r) {
        if (s.dtypes[r]) exact[r] = outputs.of[r];
    }
    if (!status && f.kind) status = rms_set_error(RMS_ERROR_DEVICE, "%s", f.detail);
    /* A gap in the oracle must not pass for a case that the backend lacks. */
    if (status == RMS_ERROR_UNSUPPORTED) status = RMS_ERROR_DEVICE;
    return status ? rms_set_error(status, "reference: %s", rms_last_error()) : RMS_OK;
}

static rms_status compute_exact(rms_device *reference, oracle *o) {
    const spec *s = &o->spec;
    rms_status status = compute(reference, *s, o->inputs, o->e->exact);
    if (!status && (s->dtypes[RMS_DY] || s->dtypes[RMS_GATE] ||
                    s->options[RMS_EARLY_ROUNDING] != 0 || o->flushed)) {
        spec bare = without_affine(forward_spec(s->dtypes[RMS_X], row_count(s), s->width));
        bare.options[RMS_EPS] = s->options[RMS_EPS];
        bare.options[RMS_GROUPS] = s->options[RMS_GROUPS];
        if (o->before) {
            bare =
                with_gate(bare, RMS_GATE_BEFORE, (rms_activation)s->options[RMS_GATE_ACTIVATION]);
            bare.dtypes[RMS_GATE] = s->dtypes[RMS_GATE];
        }
        double *normalized[SLOTS] = {0};
        status = compute(reference, bare, o->inputs, normalized);
        o->xhat = normalized[RMS_Y];
    }
    for (int64_t i = 0; i < s->width && !status; i++) {
        o->scale[i] =
            s->dtypes[RMS_WEIGHT] ? input(o, RMS_WEIGHT, i) + s->options[RMS_WEIGHT_OFFSET] : 1;
        if (s->options[RMS_ACCUMULATE] != 0)
            o->e->exact[RMS_DWEIGHT][i] += input(o, RMS_DWEIGHT, i);
    }
    return status;
}

static bool allocate_doubles(int64_t count, double **array) {
    *array = rms_allocate((size_t)count + 1, sizeof **array);
    return *array != NULL;
}

static void keep_only_dweight(expectation *e) {
    const expectation kept = {.exact[RMS_DWEIGHT] = e->exact[RMS_DWEIGHT],
                              .dweight_terms = e->dweight_terms};
    e->exact[RMS_DWEIGHT] = NULL;
    e->dweight_terms = NULL;
    free_expectation(e);
    *e = kept;
}

rms_status expect(rms_device *reference, const spec *s, const arrays *inputs, const arrays *outputs,
                  uint32_t promises, expectation *e) {
    oracle o = {.spec = plain_spec(*s), .inputs = *inputs, .e = e};
    choose_constants(&o, promises);
    keep_only_dweight(e);
    if (s->dtypes[RMS_DWEIGHT] && !e->dweight_terms) {
        e->dweight_terms = rms_allocate((size_t)s->width, sizeof *e->dweight_terms);
        if (!e->dweight_terms) return RMS_ERROR_MEMORY;
    }
    EACH_OUTPUT (r) {
        if (!s->dtypes[r]) continue;
        if (!allocate_doubles(count_of(s, r), &e->low[r])) return RMS_ERROR_MEMORY;
        if (!allocate_doubles(count_of(s, r), &e->high[r])) return RMS_ERROR_MEMORY;
    }
    if (s->dtypes[RMS_SUM]) {
        if (!allocate_doubles(count_of(s, RMS_SUM), &e->exact[RMS_SUM])) return RMS_ERROR_MEMORY;
        bound_sum(s, inputs, 3 * o.u * o.flushed, e);
        o.spec.dtypes[RMS_X] = s->dtypes[RMS_SUM];
        o.spec.dtypes[RMS_RESIDUAL] = o.spec.dtypes[RMS_SUM] = RMS_DTYPE_NONE;
        o.inputs.of[RMS_X] = outputs->of[RMS_SUM];
    }
    if (!has_f64(s))
        o.spec.options[RMS_WEIGHT_OFFSET] = rms_round(s->options[RMS_WEIGHT_OFFSET], RMS_F32);
    if (!allocate_doubles(s->width, &o.scale)) return RMS_ERROR_MEMORY;

    const rms_status status = compute_exact(reference, &o);
    for (int64_t start = 0; start < count_of(s, RMS_X) && !status; start += o.n) {
        if (s->dtypes[RMS_Y]) bound_y(&o, start);
        if (s->dtypes[RMS_Y] || !o.xhat) continue;
        const double rms = rms_of(&o, start);
        if (s->dtypes[RMS_DX] || s->dtypes[RMS_DGATE]) bound_dx_and_dgate(&o, start, rms);
        if (s->dtypes[RMS_DWEIGHT]) add_dweight_terms(&o, start, rms);
    }
    for (int64_t i = 0; i < count_of(s, RMS_DWEIGHT) && !status; i++) bound_dweight(&o, i);
    rms_free(o.xhat);
    rms_free(o.scale);
    return status;
}

bool within_bounds(const expectation *e, rms_role r, rms_dtype dtype, int64_t index,
                   double actual) {
    const double exact = e->exact[r][index], low = e->low[r][index], high = e->high[r][index];
    if (isnan(exact)) return isnan(actual);
    if (actual == exact || (actual >= low && actual <= high)) return true;
    return actual >= rms_round(low, dtype) && actual <= rms_round(high, dtype);
}

void free_expectation(expectation *e) {
    EACH_OUTPUT (r) {
        rms_free(e->exact[r]);
        rms_free(e->low[r]);
        rms_free(e->high[r]);
    }
    rms_free(e->dweight_terms);
}
