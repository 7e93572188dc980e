/* The cpu backend against spec.c, bit for bit, on every instruction set and several thread counts.
 * It links the backend in, so that even small problems can be made to use threads and streaming
 * stores. It needs no CUnit, so that it cross-compiles. */
#include <fenv.h>
#include <omp.h>
#include <rmsnorm/rmsnorm.h>
#include <stdlib.h>

#include "device.h"
#include "spec.h"

extern const kernels emulated_avx512_kernels;

enum { X, WEIGHT, DY, ADDEND, GATE, SUM, Y, DX, DGATE, DWEIGHT, OPERANDS };
static const char *const names[] = {"x",   "weight", "dy", "addend", "gate",
                                    "sum", "y",      "dx", "dgate",  "dweight"};

typedef struct problem {
    spec_problem spec;
    bool accumulate;
    rms_dtype dtypes[OPERANDS]; /* NONE for one that is absent */
    float *values[OPERANDS];    /* the inputs, and the expected outputs */
    rms_tensor *tensors[OPERANDS];
} problem;

static rms_device *device;
static machine *host;
static machine paths[5];
static int path_count;
static int64_t passed, failed, rescued;
static uint64_t random_state = 1;

static void ok(rms_status status) {
    if (status == RMS_OK) return;
    printf("%s\n", rms_last_error());
    exit(EXIT_FAILURE);
}

static uint32_t below(uint32_t limit) {
    random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((random_state >> 32) * limit >> 32);
}

static rms_dtype any_dtype(void) { return (rms_dtype[]){RMS_F32, RMS_F16, RMS_BF16}[below(3)]; }

static int64_t count_of(const problem *p, int operand) {
    return operand == WEIGHT || operand == DWEIGHT ? p->spec.width : p->spec.rows * p->spec.width;
}

/* Most rows are ordinary. Some are zeros, hold an infinity or NaN, or lie at the range's ends. */
static void draw_row(float *row, int64_t width, rms_dtype dtype, bool may_be_odd) {
    const uint32_t kind = may_be_odd ? below(24) : 99;
    const double scale = kind == 0 ? 0 : kind < 3 ? ldexp(1, (int)below(270) - 145) : 1;
    for (int64_t i = 0; i < width; i++) {
        const double value = ((double)below(1 << 24) - (1 << 23)) / (1 << (21 + below(4)));
        row[i] = (float)rms_round(value * scale, dtype);
    }
    if (kind == 3 && below(4) == 0) row[below((uint32_t)width)] = below(2) ? INFINITY : NAN;
}

static void expect_results(problem *p) {
    float **values = p->values;
    for (int64_t i = 0; p->dtypes[SUM] && i < count_of(p, SUM); i++)
        values[SUM][i] = (float)rms_round(values[X][i] + values[ADDEND][i], p->dtypes[SUM]);
    p->spec.x = values[p->dtypes[SUM] ? SUM : X];
    p->spec.weight = p->dtypes[WEIGHT] ? values[WEIGHT] : NULL;
    p->spec.dy = values[DY];
    p->spec.dsum = p->dtypes[ADDEND] ? values[ADDEND] : NULL;
    p->spec.gate = p->dtypes[GATE] ? values[GATE] : NULL;
    if (p->dtypes[WEIGHT] == p->spec.early_rounding) p->spec.gate_rounding = p->spec.early_rounding;
    if (p->spec.groups == 0) p->spec.groups = 1;
    rescued += spec_forward(&p->spec, values[Y]);
    rescued += spec_backward(&p->spec, values[DX], values[DWEIGHT], values[DGATE]);
    for (int64_t i = 0; p->accumulate && i < p->spec.width; i++) values[DWEIGHT][i] += 1;
}

/* Near the start of a page, since the order of streaming stores depends on such small distances. */
static rms_tensor *placed(rms_dtype dtype, rms_shape shape, int64_t count) {
    rms_tensor *room, *view;
    ok(rms_tensor_empty(device, dtype, RMS_SHAPE(count + 4096), &room));
    const uintptr_t to_page = -(uintptr_t)rms_tensor_data(room) % 4096;
    const int64_t offset = (int64_t)to_page + 16 * (int64_t)below(16);
    ok(rms_tensor_view(room, shape, NULL, offset / rms_dtype_size(dtype), &view));
    rms_tensor_release(room);
    return view;
}

/* `dtype` is that of the rows; NONE draws each operand's at random. */
static problem draw_call(int64_t rows, int64_t width, rms_dtype dtype) {
    problem p = {.spec = {.rows = rows, .width = width, .eps = below(4) ? 1e-6 : 0}};
    for (int i = 0; i < OPERANDS; i++) p.dtypes[i] = dtype ? dtype : any_dtype();
    if (below(4) == 0) p.dtypes[WEIGHT] = p.dtypes[DWEIGHT] = RMS_F32;
    if (below(4) != 0) p.dtypes[ADDEND] = p.dtypes[SUM] = RMS_DTYPE_NONE;
    if (below(6) == 0) p.dtypes[WEIGHT] = RMS_DTYPE_NONE;
    if (!p.dtypes[WEIGHT] || below(6) == 0) p.dtypes[DWEIGHT] = RMS_DTYPE_NONE;
    if (p.dtypes[DWEIGHT] && !p.dtypes[ADDEND] && below(6) == 0) p.dtypes[DX] = RMS_DTYPE_NONE;
    if (p.dtypes[WEIGHT] && below(6) == 0) p.spec.weight_offset = 1.1;
    if (below(6) == 0) p.spec.early_rounding = dtype ? dtype : any_dtype();
    p.accumulate = below(2);
    p.dtypes[GATE] = p.dtypes[DGATE] = RMS_DTYPE_NONE;
    return p;
}

/* With a gate, groups or both. */
static problem hybrid_call(int64_t rows, int64_t width, rms_dtype dtype) {
    const int64_t groups = below(2) ? 1 : 2 + below(below(4) ? 4 : 40);
    problem p = draw_call(rows, (width + groups - 1) / groups * groups, dtype);
    p.spec.groups = groups;
    if (dtype && below(2)) p.spec.early_rounding = dtype;
    if (groups > 1 && below(2)) return p;
    p.dtypes[GATE] = dtype ? dtype : any_dtype();
    if (below(6) != 0) p.dtypes[DGATE] = dtype ? dtype : any_dtype();
    p.spec.before = below(2);
    p.spec.silu = below(2);
    return p;
}

/* Each bit of `mix` makes one choice, so that its 256 values reach every entry of formats.h. */
static problem mixed_call(int64_t rows, int64_t width, rms_dtype narrow, int mix) {
    problem p = {.spec = {.rows = rows, .width = width, .eps = 1e-6}};
    const int chosen[] = {X, WEIGHT, ADDEND, SUM, Y, DX};
    for (int i = 0; i < 6; i++) p.dtypes[chosen[i]] = mix >> i & 1 ? narrow : RMS_F32;
    if (mix & 64) p.dtypes[ADDEND] = p.dtypes[SUM] = RMS_DTYPE_NONE;
    if (mix & 128) p.spec.early_rounding = narrow;
    p.dtypes[DY] = p.dtypes[Y];
    p.dtypes[DWEIGHT] = RMS_F32;
    return p;
}

/* As in a GPU's NaN. Rounding such bits like a number's would carry out of the exponent. */
static void fill_payloads(rms_tensor *tensor, const float *values) {
    const int64_t size = rms_dtype_size(rms_tensor_dtype(tensor));
    for (int64_t at = 0; at < rms_tensor_count(tensor); at++)
        if (isnan(values[at]))
            memset((char *)rms_tensor_data(tensor) + at * size, 0xff, (size_t)size);
}

static problem with_values(problem p, bool odd_rows) {
    const int64_t rows = p.spec.rows, width = p.spec.width;
    for (int i = 0; i < OPERANDS; i++) {
        const int64_t count = count_of(&p, i);
        p.values[i] = calloc((size_t)count, sizeof(float));
        if (!p.dtypes[i]) continue;
        const bool one_row = i == WEIGHT || i == DWEIGHT;
        p.tensors[i] =
            placed(p.dtypes[i], one_row ? RMS_SHAPE(width) : RMS_SHAPE(rows, width), count);
        if (i >= SUM) continue;
        for (int64_t at = 0; at < count; at += width)
            draw_row(p.values[i] + at, width, p.dtypes[i], odd_rows && !one_row);
        if (one_row && odd_rows && below(16) == 0) p.values[i][below((uint32_t)width)] = NAN;
        ok(rms_tensor_write(p.tensors[i], p.values[i], RMS_F32, count, NULL));
        fill_payloads(p.tensors[i], p.values[i]);
    }
    expect_results(&p);
    for (int i = SUM; i < OPERANDS; i++) {
        for (int64_t at = 0; p.dtypes[i] && at < count_of(&p, i); at++)
            p.values[i][at] = (float)rms_round(p.values[i][at], p.dtypes[i]);
    }
    return p;
}

/* Rounds upwards and flushes subnormals, or stops doing so. */
static void set_threads_mode(bool hostile) {
    fesetenv(FE_DFL_ENV);
    if (hostile) fesetround(FE_UPWARD);
#if defined(__x86_64__)
    if (hostile) float_mode_set(float_mode_get() | 0x8040);
#elif defined(__aarch64__)
    if (hostile) float_mode_set(float_mode_get() | 1 << 24);
#endif
}

static void set_hostile_mode(bool hostile) {
#pragma omp parallel
    set_threads_mode(hostile);
    set_threads_mode(hostile); /* libomp puts this thread's back as a region ends */
}

/* Makes a call in place, if the output can hold the input. */
static rms_tensor *moved_into(rms_tensor *output, rms_tensor *input) {
    if (!output || rms_tensor_dtype(output) != rms_tensor_dtype(input)) return input;
    ok(rms_tensor_copy(output, input, NULL));
    return output;
}

static void compute(const problem *p, bool hostile) {
    rms_tensor *const *t = p->tensors;
    for (int i = SUM; i < DWEIGHT; i++) {
        if (t[i])
            memset(rms_tensor_data(t[i]), 0x55,
                   (size_t)(count_of(p, i) * rms_dtype_size(p->dtypes[i])));
    }
    for (int64_t i = 0; t[DWEIGHT] && i < p->spec.width; i++)
        rms_store(rms_tensor_data(t[DWEIGHT]), p->dtypes[DWEIGHT], i, 1);

    rms_forward_args forward = rms_forward_defaults(t[X], t[WEIGHT], t[Y]);
    rms_backward_args backward =
        rms_backward_defaults(t[SUM] ? t[SUM] : t[X], t[WEIGHT], t[DY], t[DX], t[DWEIGHT]);
    forward.eps = backward.eps = p->spec.eps;
    forward.weight_offset = backward.weight_offset = p->spec.weight_offset;
    forward.early_rounding = p->spec.early_rounding;
    forward.residual = backward.dsum = t[ADDEND];
    forward.sum = t[SUM];
    backward.accumulate = p->accumulate;
    forward.gate = backward.gate = t[GATE];
    backward.dgate = t[DGATE];
    forward.groups = backward.groups = p->spec.groups;
    forward.gate_order = backward.gate_order = p->spec.before ? RMS_GATE_BEFORE : RMS_GATE_AFTER;
    forward.gate_activation = backward.gate_activation =
        t[GATE] && !p->spec.silu ? RMS_SIGMOID : RMS_SILU;
    if (below(3) == 0 && t[GATE]) backward.gate = moved_into(t[DGATE], t[GATE]);
    if (below(3) == 0 && !t[SUM]) forward.x = moved_into(t[Y], t[X]);
    if (below(3) == 0) backward.dy = moved_into(t[DX], t[DY]);
    if (hostile) set_hostile_mode(true);
    ok(rms_forward(&forward));
    ok(rms_backward(&backward));
    if (hostile && fegetround() != FE_UPWARD)
        ok(rms_set_error(RMS_ERROR_DEVICE, "mode not restored"));
    if (hostile) set_hostile_mode(false);
}

static bool matches(const problem *p, int operand) {
    const void *data = rms_tensor_data(p->tensors[operand]);
    for (int64_t i = 0; i < count_of(p, operand); i++) {
        const double got = rms_load(data, p->dtypes[operand], i), expected = p->values[operand][i];
        if (isnan(expected) ? isnan(got) : got == expected && !signbit(got) == !signbit(expected))
            continue;
        printf("%s, %d threads, %ld x %ld: %s %s[%ld] is %a, not %a\n", host->instruction_set,
               omp_get_max_threads(), p->spec.rows, p->spec.width,
               rms_dtype_name(p->dtypes[operand]), names[operand], i, got, expected);
        return false;
    }
    return true;
}

static bool always_on_team(const task *work) {
    team_lead(work, team_size());
    return true;
}

static void check_call(problem call, bool odd_rows) {
    problem p = with_values(call, odd_rows);
    for (int turn = 0; turn < path_count * 2 && failed < 20; turn++) {
        *host = paths[turn / 2];
        host->thread_elements = 1;
        host->run_on_team = always_on_team;
        if (below(2)) host->cache_bytes = 0;
        omp_set_num_threads((int[]){1, 2, 3, 7}[turn % 2 * 2 + below(2)]);
        compute(&p, below(4) == 0);
        for (int i = SUM; i < OPERANDS; i++) {
            if (p.tensors[i]) ++*(matches(&p, i) ? &passed : &failed);
        }
    }
    for (int i = 0; i < OPERANDS; i++) {
        rms_tensor_release(p.tensors[i]);
        free(p.values[i]);
    }
}

static void check(int64_t rows, int64_t width, rms_dtype dtype, bool odd_rows) {
    check_call(draw_call(rows, width, dtype), odd_rows);
}

static rms_status open_and_watch(int32_t index, rms_device_info *info, void **state,
                                 rms_error *error) {
    const rms_status status = rms_plugin_entry(RMS_ABI_VERSION)->open(index, info, state, error);
    host = *state;
    return status;
}

static const rms_backend *watched_entry(uint32_t version) {
    static rms_backend backend;
    backend = *rms_plugin_entry(version);
    backend.open = open_and_watch;
    return &backend;
}

/* Those whose names start with `prefix`. */
static void find_paths(const char *prefix) {
    const char *const sets[] = {"portable", "avx2", "avx512", "neon", "neon-bf16"};
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++) {
        if (strncmp(sets[i], prefix, strlen(prefix)) != 0) continue;
        setenv("RMSNORM_CPU_ISA", sets[i], 1);
        if (rms_device_open("cpu", &device) == RMS_OK) {
            paths[path_count++] = *host;
            rms_device_release(device);
        }
    }
#ifdef EMULATED_AVX512
    if (path_count >= 2 && !*prefix) { /* the emulation is built on AVX2 */
        paths[path_count] = paths[0];
        paths[path_count].instruction_set = "avx512 (emulated)";
        paths[path_count++].kernels = &emulated_avx512_kernels;
    }
#endif
    for (int i = 0; i < path_count; i++) printf("instruction set: %s\n", paths[i].instruction_set);
    unsetenv("RMSNORM_CPU_ISA");
}

/* Blocks of more than 8 wide rows take 16 million elements to reach, so only their plan is checked.
 */
static void check_block_sizes(void) {
    const int64_t cases[][3] = {{8192, 4096, 16},   {4097, 4096, 9},    {4096, 4096, 8},
                                {2049, 8192, 9},    {4096, 262144, 16}, {100000, 576, 49},
                                {32768, 5120, 128}, {1 << 20, 128, 128}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const rms_operand dweight = {.dtype = RMS_F32};
        const rms_call call = {.rows = cases[i][0],
                               .width = cases[i][1],
                               .groups = 1,
                               .x = &dweight,
                               .dy = &dweight,
                               .dx = &dweight,
                               .dweight = &dweight};
        cpu_job job;
        schedule_plan(paths, &call, 1, &job);
        const int64_t block_rows = job.block_rows;
        ++*(block_rows == cases[i][2] ? &passed : &failed);
        if (block_rows != cases[i][2])
            printf("%ld x %ld has blocks of %ld rows\n", call.rows, call.width, block_rows);
    }
}

/* An argument, such as "neon", chooses among the instruction sets. */
int main(int argc, char **argv) {
    ok(rms_backend_register(watched_entry));
    find_paths(argc > 1 ? argv[1] : "");
    if (path_count == 0)
        ok(rms_set_error(RMS_ERROR_UNAVAILABLE, "this processor runs no such set"));
    check_block_sizes();
    ok(rms_device_open("cpu", &device));
    const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_DTYPE_NONE};
    for (int64_t width = 1; width <= 1100; width++)
        check(width % 8 == 1 ? 49 + below(16) : 7 + below(3), width, dtypes[below(4)], true);
    for (int i = 0; i < 4; i++) {
        for (int64_t width = 16; width <= 4096; width *= 2)
            check(9 + below(12), width, dtypes[i], true);
        for (int64_t width = 15; width <= 272; width += 1 + below(60))
            check(50 + below(150), width, dtypes[i], below(2));
    }
    for (int i = 0; i < 1024; i++)
        check_call(mixed_call(i & 1 ? 2 : 19, 320 + below(64), dtypes[1 + i / 2 % 2], i / 4), true);
    for (int i = 0; i < 400; i++)
        check_call(hybrid_call(1 + below(i % 4 ? 20 : 70), 1 + below(i % 8 == 1 ? 2500 : 300),
                               dtypes[below(4)]),
                   below(2));
    for (int64_t width = 1500; width < 1 << 19; width += width / 2 + below(300))
        check(width < 1 << 15 ? 7 : 1 + below(2), width, dtypes[below(4)], false);
    check(3, 1 << 20, RMS_F32, false);
    check(65536 + 77, 3, RMS_F32, false); /* past the cap on blocks */
    rms_device_release(device);
    printf("%ld rescued rows\n%ld passed, %ld failed\n", rescued, passed, failed);
    return failed == 0 && passed > 0 && rescued > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
