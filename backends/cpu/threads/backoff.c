#include "backoff.h"

#include "../integers.h"
#include "clock.h"

/* A balance this far below zero starts no pause. Waking a sleeping team can cost that much, and the
 * calls that follow win it back. */
#define TOLERATED_LOSS_NS (500 * NS_PER_US)

/* The most savings that the balance keeps. This is enough to absorb an occasional stall on an idle
 * machine. With more, a long run of savings would hide that the machine has become busy. */
#define MAX_BALANCE_NS (20 * NS_PER_MS)

/* A pause lasts a multiple of the loss that started it. One stall says little, since a new thread
 * or a virtual machine's host can cause it, so the first multiple is small. The second is
 * PAUSE_PER_LOSS, and if more pauses follow, it doubles each time. */
#define FIRST_PAUSE_PER_LOSS 3
#define PAUSE_PER_LOSS 50
#define MAX_COUNTED_PAUSES 5
#define MAX_PAUSE_NS (4 * NS_PER_SECOND)

#define LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

bool backoff_allows(const backoff_state *state, int64_t now_ns, int64_t expected_saving_ns) {
    const int64_t pause_left_ns = LOAD(state->pause_ends_ns) - now_ns;
    return expected_saving_ns >= pause_left_ns / PAUSE_PER_LOSS;
}

/* Adds to the current pause, if there is one. */
static void start_pause(backoff_state *state, int64_t now_ns, int64_t loss_ns) {
    const int earlier = LOAD(state->pauses);
    const int multiple = earlier == 0 ? FIRST_PAUSE_PER_LOSS : PAUSE_PER_LOSS << (earlier - 1);
    const int64_t pause_left_ns = max(LOAD(state->pause_ends_ns) - now_ns, 0);
    const int64_t pause_ns = pause_left_ns + loss_ns * multiple;
    STORE(state->pause_ends_ns, now_ns + min(pause_ns, MAX_PAUSE_NS));
    STORE(state->pauses, (int)min(earlier + 1, MAX_COUNTED_PAUSES));
    STORE(state->balance_ns, 0);
}

/* A team's idle threads spin, which slows other work in a way that our clock does not see. To allow
 * for that, savings count only half, and each pause lengthens the next until the balance is full.
 */
void backoff_record(backoff_state *state, int64_t now_ns, int64_t saving_ns) {
    const int64_t counted_ns = saving_ns > 0 ? saving_ns / 2 : saving_ns;
    const int64_t balance_ns = LOAD(state->balance_ns) + counted_ns;
    if (balance_ns < -TOLERATED_LOSS_NS) {
        start_pause(state, now_ns, -balance_ns);
        return;
    }
    if (balance_ns >= MAX_BALANCE_NS) STORE(state->pauses, 0);
    STORE(state->balance_ns, min(balance_ns, MAX_BALANCE_NS));
}
