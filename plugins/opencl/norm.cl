/* Forward and backward, in the order of operations of docs/numerics.md, whose names these follow.
 * A work-group takes a row: it sums the row, and then reads it again to write the outputs. */

#ifdef HAS_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double wide;
#define EPS(job) as_double((job)->eps_bits)
#define INVERSE_WIDTH(job) as_double((job)->inverse_width_bits)
#else /* then the statistic has f32's errors and range, and no row is rescued */
typedef float wide;
#define EPS(job) (job)->eps
#define INVERSE_WIDTH(job) (1 / (float)(job)->width)
#endif

/* Sixteen neighbouring work-items hold one vector of the order, and form a team. */
enum { LANES = 16, SEGMENT = 256, TEAMS = GROUP_SIZE / LANES };

/* One group of one row. */
typedef struct {
    const norm_job *job;
    global void *buffers[OPERANDS];
    long starts[OPERANDS];
} row;

bool has(const row *r, int which) { return r->job->of[which].dtype != ABSENT; }

float get(const row *r, int which, long i) {
    return load(r->buffers[which], r->job->of[which].dtype, r->starts[which] + i);
}

void put(const row *r, int which, long i, float value) {
    store(r->buffers[which], r->job->of[which].dtype, r->starts[which] + i, value);
}

void move_to(row *r, long index, long group) {
    const norm_job *job = r->job;
    const long planes = index / job->outer[2], first = planes / job->outer[1];
    for (int which = 0; which < OPERANDS; which++) {
        const long *strides = job->of[which].strides;
        r->starts[which] = job->of[which].offset + group * job->width + first * strides[0] +
                           (planes - first * job->outer[1]) * strides[1] +
                           (index - planes * job->outer[2]) * strides[2];
    }
}

/* --- One element --- */

/* 1 / value, correctly rounded if there is f64. OpenCL allows an f32 division an error of 2.5 ulp,
 * but requires an f64 division to be correctly rounded, and rounding that quotient again gives the
 * correct f32. Without `volatile`, a compiler sees that only an f32 is needed and divides in f32.
 */
float reciprocal(float value) {
    volatile wide divisor = value;
    return 1 / divisor;
}

/* The activation and its slope. */
float2 activate(float z, bool is_silu) {
    const float t = -fabs(z) < -104 ? -104 : -fabs(z);
    const float k = fma(t, 0x1.715476p0f, 0x1.8p23f) - 0x1.8p23f;
    const float s = fma(k, -0x1.7f7d1cp-20f, fma(k, -0x1.62e4p-1f, t));
    float p = fma(fma(0x1.6a23fp-10f, s, 0x1.123a0ap-7f), s, 0x1.5558f2p-5f);
    p = fma(fma(fma(fma(p, s, 0x1.555492p-3f), s, 0x1.fffffcp-2f), s, 1.0f), s, 1.0f);
    const int half_k = isnan(k) ? 0 : (int)k / 2, rest = isnan(k) ? 0 : (int)k - half_k;
    const float e = p * as_float((127 + half_k) << 23) * as_float((127 + rest) << 23);
    const float h = reciprocal(e + 1), l = e * h, q = z < 0 ? l : h;
    return is_silu ? (float2)(z * q, fma(z, l * h, q)) : (float2)(q, l * h);
}

typedef struct {
    float given_x, given_dy; /* x is the stored sum, if there is a residual */
    float x, dy;             /* with the gate */
    float scale, a, b;
} element;

element element_at(const row *r, long i, bool is_backward) {
    const norm_job *job = r->job;
    element e = {get(r, X, i), is_backward ? get(r, DY, i) : 0, 0, 0, 1, 1, 1};
    if (!is_backward && has(r, RESIDUAL))
        e.given_x = round_to(e.given_x + get(r, RESIDUAL, i), job->of[SUM].dtype);
    if (has(r, WEIGHT)) e.scale = get(r, WEIGHT, i);
    if (job->weight_offset != 0) e.scale += job->weight_offset;
    if (has(r, GATE)) {
        const float2 activation = activate(get(r, GATE, i), job->is_silu);
        e.a = activation.s0;
        e.b = activation.s1;
    }
    e.x = job->gates_before ? e.given_x * e.a : e.given_x;
    e.dy = job->gates_before ? e.given_dy : e.given_dy * e.a;
    return e;
}

/* --- The sums over a row --- */

/* They are f32 unless the row is `rescued`, and are held as `wide` either way. */
typedef struct {
    wide squares, products;
    bool has_products; /* g and x are both nonzero somewhere */
} sums;

wide chain(float a, float b, wide total, bool rescued) {
    return rescued ? fma((wide)a, (wide)b, total) : fma(a, b, (float)total);
}

wide plus(wide a, wide b, bool rescued) { return rescued ? a + b : (float)a + (float)b; }

sums add(sums a, sums b, bool rescued) {
    return (sums){plus(a.squares, b.squares, rescued), plus(a.products, b.products, rescued),
                  a.has_products || b.has_products};
}

/* One lane of a segment's four vectors, added in pairs. A team's loads are adjacent. */
sums sum_segment(const row *r, long first, bool is_backward, bool rescued) {
    sums chains[4] = {0};
    for (int step = 0; step < 16 && first + step * LANES < r->job->width; step++) {
        const element e = element_at(r, first + step * LANES, is_backward);
        const float g = e.dy * e.scale;
        sums *each = &chains[step % 4];
        each->squares = chain(e.x, e.x, each->squares, rescued);
        if (is_backward) each->products = chain(g, e.x, each->products, rescued);
        each->has_products |= g != 0 && e.x != 0;
    }
    return add(add(chains[0], chains[1], rescued), add(chains[2], chains[3], rescued), rescued);
}

/* Each team takes an aligned run of segments, so that its sum is one subtree of `pairs`. */
sums sum_run(const row *r, bool is_backward, bool rescued) {
    const long segments = (r->job->width - 1) / SEGMENT + 1;
    long run = 1;
    while (run * TEAMS < segments) run *= 2;
    const long first = get_local_id(0) / LANES * run, end = min(first + run, segments);

    sums waiting[32], total = {0}; /* as in a binary counter, a sum waits for its sibling */
    int depth = 0;
    for (long s = first; s < end; s++) {
        sums done = sum_segment(r, s * SEGMENT + get_local_id(0) % LANES, is_backward, rescued);
        for (long place = s - first; place & 1; place >>= 1)
            done = add(waiting[--depth], done, rescued);
        waiting[depth++] = done;
    }
    while (depth > 0) total = add(waiting[--depth], total, rescued);
    return total;
}

/* The teams' sums in pairs, and then the fold. Every work-item gets the result. */
sums sum_row(const row *r, bool is_backward, bool rescued, local sums *shared) {
    const int me = get_local_id(0);
    shared[me] = sum_run(r, is_backward, rescued);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int gap = LANES; me < LANES && gap < GROUP_SIZE; gap *= 2) {
        for (int at = me; at < GROUP_SIZE; at += 2 * gap)
            shared[at] = add(shared[at], shared[at + gap], rescued);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int h = LANES / 2; me == 0 && h > 0; h /= 2) {
        for (int j = 0; j < h; j++) shared[j] = add(shared[j], shared[j + h], rescued);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const sums total = shared[0];
    /* An output may be an input, and the next row reuses `shared`. */
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    return total;
}

typedef struct {
    wide r, c;
    bool rescued;
} statistic;

statistic statistic_of(const row *r, bool is_backward, local sums *shared) {
    statistic s = {0};
    bool again = true;
    while (again) {
        const sums total = sum_row(r, is_backward, s.rescued, shared);
        const wide m = fma(total.squares, INVERSE_WIDTH(r->job), EPS(r->job));
        const wide p = (total.products + 0) * INVERSE_WIDTH(r->job);
        s.r = 1 / sqrt(m);
        s.c = p * s.r;
        again = false;
#ifdef HAS_F64
        const bool gradients_leave_f32 =
            !(fabs(s.c) <= 0x1p70) || (fabs(p) < 0x1p-100 && total.has_products);
        again = !s.rescued && (m < 0x1p-100 || m > 0x1p200 || (is_backward && gradients_leave_f32));
        s.rescued |= again;
#endif
    }
    return s;
}

float normalized(float x, statistic s) { return s.rescued ? (float)(x * s.r) : x * (float)s.r; }

/* --- The outputs --- */

void write_forward(const row *r, long i, statistic s) {
    const norm_job *job = r->job;
    const element e = element_at(r, i, false);
    const float weighted = round_to(normalized(e.x, s), job->early_rounding) * e.scale;
    put(r, SUM, i, e.given_x);
    put(r, Y, i, job->gates_before ? weighted : round_to(weighted, job->gate_rounding) * e.a);
}

/* `partial` is this column's part of dweight, over the rows of the block so far. */
float write_backward(const row *r, long i, statistic s, float partial) {
    const element e = element_at(r, i, true);
    const bool before = r->job->gates_before, adds = has(r, DSUM) && !before;
    const float xhat = normalized(e.x, s), g = e.dy * e.scale;
    const float dsum = has(r, DSUM) ? get(r, DSUM, i) : 0;
    float v;
    if (s.rescued) {
        const wide t = fma(-(e.x * s.r), s.c, (wide)g);
        v = adds ? fma(t, s.r, (wide)dsum) : t * s.r;
    } else {
        const float t = fma(-xhat, (float)s.c, g);
        v = adds ? fma(t, (float)s.r, dsum) : t * (float)s.r;
    }
    put(r, DX, i, !before ? v : has(r, DSUM) ? fma(v, e.a, dsum) : v * e.a);
    put(r, DGATE, i, before ? v * (e.given_x * e.b) : xhat * e.scale * (e.given_dy * e.b));
    return fma(e.dy, xhat, partial);
}

#define BUFFERS                                                                                    \
    global void *b0, global void *b1, global void *b2, global void *b3, global void *b4,           \
        global void *b5, global void *b6, global void *b7, global float *scratch

kernel void forward(norm_job job, BUFFERS) {
    local sums shared[GROUP_SIZE];
    row r = {&job, {b0, b1, b2, b3, b4, b5, b6, b7}};
    for (long task = get_group_id(0); task < job.rows * job.groups; task += get_num_groups(0)) {
        move_to(&r, task / job.groups, task % job.groups);
        const statistic s = statistic_of(&r, false, shared);
        for (long i = get_local_id(0); i < job.width; i += GROUP_SIZE) write_forward(&r, i, s);
    }
}

kernel void backward(norm_job job, BUFFERS) {
    local sums shared[GROUP_SIZE];
    row r = {&job, {b0, b1, b2, b3, b4, b5, b6, b7}};
    for (long task = get_group_id(0); task < job.blocks * job.groups; task += get_num_groups(0)) {
        const long first = task / job.groups * job.block_rows;
        const long partials = job.partials + task * job.width;
        for (long index = first; index < min(first + job.block_rows, job.rows); index++) {
            move_to(&r, index, task % job.groups);
            const statistic s = statistic_of(&r, true, shared);
            for (long i = get_local_id(0); i < job.width; i += GROUP_SIZE) {
                const float partial =
                    write_backward(&r, i, s, index > first ? scratch[partials + i] : 0);
                if (has(&r, DWEIGHT)) scratch[partials + i] = partial;
            }
        }
    }
}

/* A work-item adds one column of the partial rows in pairs, where they lie. */
kernel void finish_dweight(norm_job job, BUFFERS) {
    const long columns = job.groups * job.width;
    for (long i = get_global_id(0); i < columns; i += get_global_size(0)) {
        global float *column = scratch + job.partials + i;
        global float *dweight = (global float *)b7 + job.of[DWEIGHT].offset + i;
        for (long gap = 1; gap < job.blocks; gap *= 2) {
            for (long block = 0; block + gap < job.blocks; block += 2 * gap)
                column[block * columns] += column[(block + gap) * columns];
        }
        const float total = column[0] + 0.0f;
        *dweight = job.accumulates ? *dweight + total : total;
    }
}
