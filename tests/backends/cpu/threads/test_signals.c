/* Which signals reach a thread while it leads a team. */
#include <omp.h>
#include <signal.h>

#include "threads/process.h"
#include "suite.h"
#include "threads/team.h"

static volatile sig_atomic_t handled[NSIG], handled_in_region[NSIG];

static void note(int signal) { handled[signal] = true; }

static void raise_both(const void *unused, int share) {
    (void)unused;
    if (share > 0) return;
    (void)raise(SIGUSR1);
    (void)raise(SIGBUS);
    handled_in_region[SIGUSR1] = handled[SIGUSR1];
    handled_in_region[SIGBUS] = handled[SIGBUS];
}

/* libomp would deadlock if a handler forked as the region starts or ends. */
TEST(signals_wait_for_a_region_of_libomp_but_faults_do_not) {
#ifdef KMP_VERSION_MAJOR
    const bool is_libomp = true;
#else
    const bool is_libomp = false;
#endif
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note}, NULL);
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = note}, NULL);
    omp_set_num_threads(process_cores());
    REQUIRE(team_run(&(task){.steps = {raise_both}, .shares = 2, .least_time = 1000000}));
    CHECK(handled[SIGUSR1] && handled_in_region[SIGUSR1] == !is_libomp);
    CHECK(handled_in_region[SIGBUS]);
}
