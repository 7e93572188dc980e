/* One line on a terminal's stderr. A thread draws the stages, so that they show even while a single
 * call takes long. */
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/cli.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char stage[160], share[8];
static _Atomic bool shown;
static const char erase[] = "\r\033[K";

static void draw(const char *line) {
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0) return;
    /* A line that wraps could not be rewritten. */
    const int columns = window.ws_col ? window.ws_col : 80;
    shown = true;
    (void)fprintf(stderr, "\r%.*s\033[K", columns - 1, cli_safe(line).text);
}

void cli_progress(const char *format, ...) {
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    draw(line);
}

static void *draw_stages(void *unused) {
    enum { TICKS_PER_SECOND = 4 };
    for (int ticks = 1;; ticks++) {
        (void)nanosleep(&(struct timespec){.tv_nsec = 1000000000 / TICKS_PER_SECOND}, NULL);
        pthread_mutex_lock(&lock);
        if (*stage && ticks >= TICKS_PER_SECOND)
            cli_progress("%s%s, %d s", stage, share, ticks / TICKS_PER_SECOND);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void erase_and_end(int number) {
    if (shown) (void)!write(STDERR_FILENO, erase, sizeof erase - 1);
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static void start_drawing(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, draw_stages, NULL) != 0) return;
    pthread_detach(thread);
    if (signal(SIGINT, erase_and_end) == SIG_IGN) (void)signal(SIGINT, SIG_IGN);
}

void cli_stage(const char *format, ...) {
    static bool started;
    if (!started && isatty(STDERR_FILENO)) start_drawing();
    started = true;

    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&lock);
    (void)vsnprintf(stage, sizeof stage, format, arguments);
    *share = '\0';
    pthread_mutex_unlock(&lock);
    va_end(arguments);
}

void cli_stage_advance(int64_t done, int64_t total) {
    pthread_mutex_lock(&lock);
    (void)snprintf(share, sizeof share, ": %d%%", (int)(done * 100 / total));
    pthread_mutex_unlock(&lock);
}

void cli_progress_clear(void) {
    pthread_mutex_lock(&lock);
    if (shown) (void)fputs(erase, stderr);
    shown = false;
    *stage = '\0';
    pthread_mutex_unlock(&lock);
}
