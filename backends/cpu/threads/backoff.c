#include "backoff.h"

#define MICROSECONDS INT64_C(1000)
#define MILLISECONDS INT64_C(1000000)

#define ALLOWANCE (500 * MICROSECONDS) /* to wake a team, which the next calls repay */
#define MOST_SAVED (20 * MILLISECONDS) /* outlasts the odd stall of an idle machine */
#define LONGEST_PAUSE (4000 * MILLISECONDS)
enum { PAUSE_PER_LOSS = 50, MOST_DOUBLINGS = 4 };

#define GET(field) atomic_load_explicit(&state->field, memory_order_relaxed)
#define SET(field, value) atomic_store_explicit(&state->field, value, memory_order_relaxed)

bool backoff_allows(const backoff *state, int64_t now, int64_t gain) {
    return gain >= (GET(resume_at) - now) / PAUSE_PER_LOSS;
}

/* A team's idle threads spin, which slows others where no clock of ours sees it. So gains count
 * half, and pauses grow until threads have earned their full savings again. */
void backoff_record(backoff *state, int64_t now, int64_t gain) {
    const int64_t balance = GET(balance) + (gain > 0 ? gain / 2 : gain);
    if (balance >= MOST_SAVED) SET(doublings, 0);
    if (balance >= -ALLOWANCE) {
        SET(balance, balance < MOST_SAVED ? balance : MOST_SAVED);
        return;
    }
    const int doublings = GET(doublings);
    const int64_t left = GET(resume_at) > now ? GET(resume_at) - now : 0;
    const int64_t pause = left + (-balance * PAUSE_PER_LOSS << doublings);
    SET(resume_at, now + (pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE));
    SET(doublings, doublings < MOST_DOUBLINGS ? doublings + 1 : doublings);
    SET(balance, 0);
}
