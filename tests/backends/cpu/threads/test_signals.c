/* Which signals reach a thread while it leads a team. */
#include <omp.h>
#include <signal.h>

#include "backends/cpu/threads/clock.h"
#include "backends/cpu/threads/process.h"
#include "backends/cpu/threads/team.h"
#include "suite.h"

static volatile sig_atomic_t was_handled[NSIG], was_handled_in_region[NSIG];

static void record_signal(int signal) { was_handled[signal] = true; }

/* The leader computes share 0. SIGUSR1 stands for the program's signals, and SIGBUS for faults. */
static void raise_signals_in_leader(const void *unused, int share_index) {
    (void)unused;
    if (share_index > 0) return;
    (void)raise(SIGUSR1);
    (void)raise(SIGBUS);
    was_handled_in_region[SIGUSR1] = was_handled[SIGUSR1];
    was_handled_in_region[SIGBUS] = was_handled[SIGBUS];
}

/* libomp would deadlock if a handler forked as the region starts or ends. */
TEST(signals_wait_for_a_region_of_libomp_but_faults_do_not) {
#ifdef KMP_VERSION_MAJOR
    const bool is_libomp = true;
#else
    const bool is_libomp = false;
#endif
    const struct sigaction action = {.sa_handler = record_signal};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    omp_set_num_threads(process_cores());
    const parallel_task task = {
        .compute = raise_signals_in_leader, .shares = 2, .min_serial_ns = NS_PER_MS};
    REQUIRE(team_try_run(&task));
    CHECK(was_handled[SIGUSR1]);
    CHECK(was_handled_in_region[SIGUSR1] == !is_libomp);
    CHECK(was_handled_in_region[SIGBUS]);
}
