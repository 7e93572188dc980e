/* One test that launches every kernel, and is small enough for compute-sanitizer. scripts/gpu-check
 * runs it by its name. On the emulator, it also checks that it has left out no kernel. */
#include "workload.h"

enum { WIDER_THAN_ANY_CLUSTER = 262152 };

static const problem problems[] = {
    {530, 128, RMS_BF16, WITH_RESIDUAL | EXTREME_ROWS},
    {530, 128, RMS_F16, ROUNDED_DWEIGHT},
    {530, 128, RMS_F32, 0},
    {530, 128, RMS_BF16, WITH_RESIDUAL | F32_RESIDUAL},
    {20, 128, RMS_BF16, GATE_BEFORE},
    {530, 512, RMS_BF16, WITH_RESIDUAL | EXTREME_ROWS},
    {530, 512, RMS_F16, 0},
    {20, 512, RMS_F32, GATE_BEFORE | FIVE_GROUPS},
    {20, 512, RMS_F16, GATE_AFTER | MISALIGNED_X},
    {2, 4096, RMS_BF16, MODEL_OPTIONS | ROUNDED_DWEIGHT},
    {3, 4096, RMS_F32, EXTREME_ROWS},
    {3, 4096, RMS_BF16, WITH_RESIDUAL | F32_RESIDUAL},
    {3, 4096, RMS_BF16, GATE_AFTER},
    {3, 20480, RMS_BF16, WITH_RESIDUAL | EXTREME_ROWS},
    {3, 20480, RMS_F16, 0},
    {3, 20480, RMS_F32, 0},
    {3, 20480, RMS_F16, MISALIGNED_X},
    {2, 131080, RMS_F32, EXTREME_ROWS},
    {1, WIDER_THAN_ANY_CLUSTER, RMS_BF16, WITH_RESIDUAL | EXTREME_ROWS},
    {1, WIDER_THAN_ANY_CLUSTER, RMS_F16, MISALIGNED_X},
    {1, WIDER_THAN_ANY_CLUSTER, RMS_BF16, GATE_BEFORE},
    {37, 520, RMS_BF16, THREE_SAMPLES | WITH_BIAS | WITH_SILU | EXTREME_ROWS},
    {5, 520, RMS_F32, PER_TOKEN | WITH_BIAS},
    {1, WIDER_THAN_ANY_CLUSTER / 2, RMS_F16, MISALIGNED_X | WITH_BIAS | WITH_SILU},
    {72, 264, RMS_BF16, WAN | EXTREME_ROWS},
    {71, 96, RMS_F32, WAN},
    /* Rows with barriers of their own in one block, and a cluster that walks down rows. */
    {EMULATED_OR_REAL(100, 1900), 1032, RMS_BF16, 0},
    {EMULATED_OR_REAL(20, 140), 16392, RMS_BF16, NO_DX},
};

static void check_all_problems(void) {
    for (size_t i = 0; i < COUNT_OF(problems); i++) check_problem_on_gpu(0, problems[i]);
}

#ifdef EMULATED
#include "backends/cuda/kernels/lists.h"
#include "emulator/controls.h"

TEST(every_kernel) {
    const kernel *const lists[] = {KERNEL_LISTS};
    struct {
        const char *name;
        int64_t earlier_launches;
    } kernels[100];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const kernel *entry = lists[i]; entry->name; entry++, count++) {
            REQUIRE(count < COUNT_OF(kernels));
            kernels[count].name = entry->name;
            kernels[count].earlier_launches = emulator_call_count(entry->name);
        }
    }
    check_all_problems();
    for (size_t i = 0; i < count; i++)
        CHECK_THAT(emulator_call_count(kernels[i].name) > kernels[i].earlier_launches,
                   "%s was not launched", kernels[i].name);
}
#else
TEST(every_kernel) { check_all_problems(); }
#endif
