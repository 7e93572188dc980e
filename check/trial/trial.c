/* One call on one device: placed, run in the case's floating-point mode, and read back. */
#include <fenv.h>

#include "check/internal.h"

/* The thread's rounding and flush-to-zero controls. C has no name for the second. */
#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_BITS = 0x8040, STATUS_BITS = 0x3f };
static uint64_t read_controls(void) { return _mm_getcsr() & ~(unsigned)STATUS_BITS; }
static void start_flushing(void) { _mm_setcsr(_mm_getcsr() | FLUSH_BITS); }
#elif defined(__aarch64__)
enum { FLUSH_BITS = 1 << 24 | 1 << 19 };
static uint64_t read_controls(void) {
    uint64_t controls;
    __asm__ volatile("mrs %0, fpcr" : "=r"(controls));
    return controls;
}
static void start_flushing(void) {
    __asm__ volatile("msr fpcr, %0" : : "r"(read_controls() | FLUSH_BITS));
}
#else
static uint64_t read_controls(void) { return (uint64_t)fegetround(); }
static void start_flushing(void) {}
#endif

static rms_role memory_of(const spec *s, rms_role r) { return s->over[r] ? s->over[r] : r; }

rms_args args_of(const spec *s) {
    rms_args args = rms_args_defaults();
    args.direction = direction_of(s);
    memcpy(args.options, s->options, sizeof s->options);
    args.options[RMS_AXIS] = -1;
    return args;
}

/* Poisoned scratch of the size asked for, whose last byte lies against a guard. `content` gets an
 * array to read it back into. */
static rms_status place_scratch(trial *t, arrays *content) {
    int64_t bytes = 0;
    rms_status status = rms_scratch_size(&t->args, &bytes);
    if (status || bytes == 0) return status;
    const spec words = {.width = (bytes + 3) / 4, .dtypes = {[SCRATCH] = RMS_F32}};
    status = place(t->device, &words, SCRATCH, NULL, &t->placed[SCRATCH]);
    if (status) return status;
    t->args.scratch = rms_tensor_buffer(t->placed[SCRATCH].tensor);
    t->args.scratch.offset += words.width * 4 - bytes;
    t->args.scratch_size = bytes;
    return allocate_array(&words, SCRATCH, content);
}

static rms_status call(const trial *t, fault *f) {
    fenv_t saved;
    (void)fegetenv(&saved);
    if (t->spec->mode == UPWARD) (void)fesetround(FE_UPWARD);
    if (t->spec->mode == DOWNWARD) (void)fesetround(FE_DOWNWARD);
    if (t->spec->mode == TOWARD_ZERO) (void)fesetround(FE_TOWARDZERO);
    if (t->spec->mode == FLUSH_TO_ZERO) start_flushing();
    const uint64_t before = read_controls();
    const rms_status status = rms_run(&t->args);
    const uint64_t after = read_controls();
    (void)fesetenv(&saved);
    if (after != before) {
        set_fault(f, CHANGED_MODE, "the thread's floating-point controls went from %#x to %#x",
                  (unsigned)before, (unsigned)after);
    }
    return status ? status : rms_device_synchronize(t->device, NULL);
}

rms_status collect_trial(trial *t, const arrays *outputs, fault *f) {
    void *targets[SLOTS] = {0};
    for (rms_role r = RMS_X; r <= SCRATCH; r++)
        if (outputs->of[r]) targets[memory_of(t->spec, r)] = outputs->of[r];
    rms_status status = RMS_OK;
    for (rms_role r = RMS_X; r <= SCRATCH && !status; r++) {
        if (t->placed[r].tensor) status = collect(&t->placed[r], targets[r], f);
    }
    return status;
}

rms_status begin_trial(trial *t, rms_device *device, const spec *s, const arrays *inputs,
                       arrays *outputs) {
    *t = (trial){.device = device, .spec = s, .args = args_of(s)};
    EACH_ROLE (r) {
        if (!s->dtypes[r]) continue;
        if (!s->over[r]) TRY(place(device, s, r, inputs->of[r], &t->placed[r]));
        if (rms_roles[r].is_output) TRY(allocate_array(s, r, outputs));
    }
    EACH_ROLE (r) t->args.tensors[r] = s->dtypes[r] ? t->placed[memory_of(s, r)].tensor : NULL;
    return s->own_scratch ? place_scratch(t, outputs) : RMS_OK;
}

void release_trial(trial *t) {
    for (rms_role r = RMS_X; r <= SCRATCH; r++) release_placement(&t->placed[r]);
}

rms_status run_trial(rms_device *device, const spec *s, const arrays *inputs, arrays *outputs,
                     fault *f) {
    __attribute__((cleanup(release_trial))) trial t;
    TRY(begin_trial(&t, device, s, inputs, outputs));
    TRY(call(&t, f));
    return collect_trial(&t, outputs, f);
}
