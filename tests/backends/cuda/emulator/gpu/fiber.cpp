#include "gpu/fiber.h"

#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "backends/cuda/kernels/sizes.h"

/* The top of a suspended stack holds the registers that a call must preserve, and the address to
 * return to. That is `saved_words` words in all, and the address is number `return_word`. */
#if defined(__x86_64__)
constexpr int saved_words = 8, return_word = 6;
asm(R"(
    .pushsection .text
    .globl emulator_switch_stack
    .hidden emulator_switch_stack
emulator_switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection)");
#elif defined(__aarch64__)
constexpr int saved_words = 20, return_word = 11;
asm(R"(
    .pushsection .text
    .balign 4
    .globl emulator_switch_stack
    .hidden emulator_switch_stack
emulator_switch_stack:
    sub sp, sp, #160
    stp x19, x20, [sp]; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]
    stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
    stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]
    stp d14, d15, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x19, x20, [sp]; ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]
    ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]
    ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]
    ldp d14, d15, [sp, #144]
    add sp, sp, #160
    ret
    .popsection)");
#endif

namespace emulator {
namespace {

/* Not a multiple of the page size, or the tops of all stacks would share a few cache sets. */
constexpr size_t stack_bytes = (64 << 10) + 17 * 64;

char *stacks() {
    static void *const mapping =
        mmap(nullptr, stack_bytes * MAX_CLUSTER_BLOCKS * MAX_BLOCK_THREADS, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) abort();
    return static_cast<char *>(mapping);
}

} // namespace

void *new_fiber(unsigned number, void (*entry)()) {
    auto *saved =
        reinterpret_cast<uintptr_t *>(stacks() + (number + 1) * stack_bytes) - saved_words;
    memset(saved, 0, saved_words * sizeof *saved);
    saved[return_word] = reinterpret_cast<uintptr_t>(entry);
    return saved;
}

void forget_fibers(unsigned count) { ASAN_UNPOISON_MEMORY_REGION(stacks(), count * stack_bytes); }

} // namespace emulator
