/* OpenMP keeps a pool for each thread that leads a team, until that thread ends. A caller leads for
 * itself where it can, and so shares its pool with PyTorch. Otherwise a deputy thread leads for it:
 *
 *   - the pools of other callers already hold a few threads for each core;
 *   - OpenMP's team is larger than the cores, and a smaller one would make libgomp end the rest of
 *     the pool, which the program would then start again;
 *   - the caller came through a fork, and libgomp would wait for ever for the parent's threads. */
#include "team.h"

#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "backoff.h"
#include "libgomp.h"
#include "process.h"

#define SECOND INT64_C(1000000000)
#define HANDOVER_TIME 40000 /* to wake the deputy, and to be woken by it */
#define SHARING_TIME 400    /* what a share loses to lines of the cache that other cores hold */
enum { THREADS_PER_CORE = 3 };

static struct shared {
    bool forked;
    pid_t process;
    backoff history;
    atomic_int cores, pooled; /* `pooled` counts the threads of all callers' pools */
    _Atomic int64_t cores_expire_at;
    struct {
        atomic_bool busy;  /* whoever sets this owns the rest */
        int pool, threads; /* the deputy runs while `pool` is not 0 */
        const task *work;
        int64_t time_alone;
        sem_t asked, done;
    } deputy;
} the;

static pthread_key_t pool_key;         /* holds the size of this caller's pool */
static pthread_key_t pool_pointer_key; /* holds the address of libgomp's pointer to that pool */

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static int smaller(int a, int b) { return a < b ? a : b; }

static void forget_pool(void *size) { the.pooled -= (int)(intptr_t)size; }

/* Runs in the child. Nothing of ours runs before a fork, and this takes no lock and allocates
 * nothing, so a fork may come from anywhere. */
static void forget_parent(void) {
    the = (struct shared){.forked = true, .process = getpid()};
    pthread_setspecific(pool_key, NULL);
    libgomp_abandon_pool(pthread_getspecific(pool_pointer_key));
}

static bool watching; /* for forks and for threads that end; without that, callers work alone */

__attribute__((constructor)) static void start_watching(void) {
    the.forked = process_inherited_openmp();
    the.process = getpid();
    watching = libgomp_prepare() && !pthread_key_create(&pool_key, forget_pool) &&
               !pthread_key_create(&pool_pointer_key, NULL) &&
               !pthread_atfork(NULL, NULL, forget_parent);
}

int team_size(void) { return omp_in_parallel() ? 1 : omp_get_max_threads(); }

int64_t team_lead(const task *work, int threads) {
    int64_t time_alone = 0;
#pragma omp parallel num_threads(threads)
    {
        const int member = omp_get_thread_num(), members = omp_get_num_threads();
        const int64_t began = member == 0 ? now() + SHARING_TIME : 0;
        for (int share = member; share < work->shares; share += members)
            work->steps[0](work->context, share);
        if (member == 0)
            time_alone = (now() - began) * work->shares / (1 + (work->shares - 1) / members);
        if (work->steps[1]) {
#pragma omp barrier
            for (int share = member; share < work->shares; share += members)
                work->steps[1](work->context, share);
        }
    }
    return time_alone > 0 ? time_alone : 0;
}

static void count_cores(int64_t time) {
    if (time < the.cores_expire_at) return;
    the.cores = process_cores();
    the.cores_expire_at = time + SECOND;
}

/* If they cannot, callers work alone until the cores are next counted. */
static bool can_start(int threads) {
    const bool can = process_can_start(threads);
    if (!can) the.cores = 1;
    return can;
}

/* Lets forget_parent reach this thread's pool. */
static bool remember_pool(void) {
    void **pool_pointer;
    return libgomp_find_pool(&pool_pointer) &&
           pthread_setspecific(pool_pointer_key, pool_pointer) == 0;
}

/* Whether this thread may lead a larger team than it has, which it then may for as long as it
 * lives. */
static bool grow_pool(int held, int threads) {
    if (threads > the.cores) return false;
    /* The main thread always has a place, since most programs call from there. */
    const bool main_thread = syscall(SYS_gettid) == the.process; /* gettid is of glibc 2.30 */
    if (main_thread && the.forked) return false;
    const int more = threads - held, pooled = atomic_fetch_add(&the.pooled, more) + more;
    if ((main_thread || pooled <= THREADS_PER_CORE * the.cores) &&
        can_start(held ? more : more - 1) && (held || remember_pool()) &&
        pthread_setspecific(pool_key, (void *)(intptr_t)threads) == 0)
        return true;
    the.pooled -= more;
    return false;
}

/* Ends after an idle second, so that it never keeps a finished process alive. */
static void *serve(void *unused) {
    for (;;) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec++;
        if (sem_timedwait(&the.deputy.asked, &deadline) == 0) {
            the.deputy.time_alone = team_lead(the.deputy.work, the.deputy.threads);
            sem_post(&the.deputy.done);
        } else if (!atomic_exchange(&the.deputy.busy, true)) {
            the.deputy.pool = 0;
            the.deputy.busy = false;
            return unused;
        }
    }
}

/* Blocks the program's signals, and returns the old mask. A fault must still reach its handler, and
 * a profiler's tick the thread that is at work. */
static sigset_t block_signals(void) {
    static const int spared[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF};
    sigset_t blocked, old;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof spared / sizeof *spared; i++) sigdelset(&blocked, spared[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &old);
    return old;
}

/* The deputy and its pool take none of the program's signals. */
static bool start_deputy(void) {
    pthread_t thread;
    sem_init(&the.deputy.asked, 0, 0);
    sem_init(&the.deputy.done, 0, 0);
    const sigset_t callers = block_signals();
    const bool started = pthread_create(&thread, NULL, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (started) pthread_detach(thread);
    return started;
}

/* libomp holds a lock as a region starts and ends, and takes the same lock before a fork. A signal
 * handler that forked just then would wait for ever, so signals wait for the region instead.
 * libgomp has no such lock, and is spared the two system calls. */
static int64_t lead_from_caller(const task *work, int threads) {
    const bool is_libgomp = pthread_getspecific(pool_pointer_key) != NULL;
    if (is_libgomp) return team_lead(work, threads);
    const sigset_t callers = block_signals();
    const int64_t time_alone = team_lead(work, threads);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return time_alone;
}

/* As team_lead, or -1 if the deputy is busy or cannot be had. */
static int64_t delegate(const task *work, int threads, bool *grew) {
    if (threads < 2 || atomic_exchange(&the.deputy.busy, true)) return -1;
    if (threads > the.deputy.pool && can_start(threads - the.deputy.pool)) {
        if (the.deputy.pool > 0 || start_deputy()) the.deputy.pool = threads;
        *grew = true;
    }
    int64_t time_alone = -1;
    if (threads <= the.deputy.pool) {
        the.deputy.work = work;
        the.deputy.threads = threads;
        sem_post(&the.deputy.asked);
        while (sem_wait(&the.deputy.done) != 0) continue;
        time_alone = the.deputy.time_alone;
    }
    the.deputy.busy = false;
    return time_alone;
}

bool team_run(const task *work) {
    const int64_t began = now(), hoped = work->least_time - work->least_time / work->shares;
    if (!watching || !backoff_allows(&the.history, began, hoped)) return false;

    const int threads = omp_get_max_threads(), held = (int)(intptr_t)pthread_getspecific(pool_key);
    int cancelling; /* waiting and reading files are cancellation points */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    if (threads > held) count_cores(began);
    bool grew = threads > held && grow_pool(held, threads);
    int64_t time_alone = -1;
    if (threads <= held || grew) {
        time_alone = lead_from_caller(work, threads);
    } else if (hoped > HANDOVER_TIME) {
        time_alone = delegate(work, smaller(threads, the.cores), &grew);
    }
    pthread_setcancelstate(cancelling, NULL);
    if (time_alone < 0) return false;
    if (grew) return true; /* starting threads says nothing about the next call */

    /* A leader that lost its core midway overrates the work, so no gain counts above the hope. */
    const int64_t ended = now(), gain = time_alone - (ended - began);
    backoff_record(&the.history, ended, gain < hoped ? gain : hoped);
    return true;
}
