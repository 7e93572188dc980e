#include "signals.h"

#include <pthread.h>

sigset_t block_program_signals(void) {
    static const int exempt[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof exempt / sizeof *exempt; i++) sigdelset(&blocked, exempt[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    return previous;
}

void restore_signals(const sigset_t *previous) { pthread_sigmask(SIG_SETMASK, previous, NULL); }
