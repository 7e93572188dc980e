/* When the cpu backend stops using threads, and when it starts again, on a simulated clock. */
#include <limits.h>

#include "backends/cpu/threads/backoff.h"
#include "backends/cpu/threads/clock.h"
#include "suite.h"

#define SIMULATED_NS (20 * NS_PER_SECOND)
#define STALL_NS (4 * NS_PER_MS) /* a time slice of the scheduler */
#define NEVER INT_MAX

typedef struct simulation {
    backoff_state backoff;
    int64_t now_ns;
} simulation;

/* Simulates calls that take `serial_ns` on one thread and half of that on threads, except that one
 * threaded call in `calls_per_stall` stalls. Returns their time as a fraction of one thread's. */
static double relative_time(simulation *state, int64_t serial_ns, int calls_per_stall) {
    const int64_t start_ns = state->now_ns;
    int64_t calls = 0, threaded_calls = 0;
    for (; state->now_ns - start_ns < SIMULATED_NS; calls++) {
        if (!backoff_allows(&state->backoff, state->now_ns, serial_ns / 2)) {
            state->now_ns += serial_ns;
            continue;
        }
        const bool stalls = ++threaded_calls % calls_per_stall == 0;
        const int64_t call_ns = serial_ns / 2 + (stalls ? STALL_NS : 0);
        state->now_ns += call_ns;
        backoff_record(&state->backoff, state->now_ns, serial_ns - call_ns);
    }
    return (double)(state->now_ns - start_ns) / (double)(calls * serial_ns);
}

TEST(stalls_cost_at_most_a_twentieth) {
    for (int64_t serial_ns = 10 * NS_PER_US; serial_ns <= 100 * NS_PER_MS; serial_ns *= 3) {
        for (int calls_per_stall = 1; calls_per_stall <= 10000; calls_per_stall *= 10) {
            simulation state = {.now_ns = NS_PER_MS};
            const double time = relative_time(&state, serial_ns, calls_per_stall);
            CHECK_THAT(time <= 1.05, "calls of %ld ns, one stall in %d: %g", serial_ns,
                       calls_per_stall, time);
        }
    }
}

TEST(threads_survive_rare_stalls_and_come_back_after_a_busy_spell) {
    simulation state = {.now_ns = NS_PER_MS};
    const int64_t serial_ns = 100 * NS_PER_US;
    CHECK(relative_time(&state, serial_ns, 2000) < 0.55);
    CHECK(relative_time(&state, serial_ns, 1) > 0.99);
    CHECK(relative_time(&state, serial_ns, NEVER) < 0.6);
}

TEST(one_stall_keeps_small_calls_from_threads_only_briefly) {
    backoff_state backoff = {0};
    const int64_t saving_ns = 2 * NS_PER_US;
    backoff_record(&backoff, NS_PER_SECOND, -STALL_NS);
    CHECK(!backoff_allows(&backoff, NS_PER_SECOND + STALL_NS, saving_ns));
    CHECK(backoff_allows(&backoff, NS_PER_SECOND + 4 * STALL_NS, saving_ns));
}
