/* One line on a terminal's stderr. A thread draws the stages, so that they show even while a single
 * call takes long. */
#include <pthread.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char stage[160], share[8];
static bool shown;

static void draw(const char *line) {
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0) return;
    /* A line that wraps could not be rewritten. */
    const int columns = window.ws_col ? window.ws_col : 80;
    (void)fprintf(stderr, "\r%.*s\033[K", columns - 1, cli_safe(line).text);
    shown = true;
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

void cli_stage(const char *format, ...) {
    static bool started;
    pthread_t thread;
    if (!started && isatty(STDERR_FILENO) && pthread_create(&thread, NULL, draw_stages, NULL) == 0)
        pthread_detach(thread);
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
    if (shown) (void)fputs("\r\033[K", stderr);
    shown = false;
    *stage = '\0';
    pthread_mutex_unlock(&lock);
}
