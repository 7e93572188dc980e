#include "cli/report/progress.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/report/text.h"

#define ERASE_TO_END_OF_LINE "\033[K"

enum { REDRAWS_PER_SECOND = 4 };
enum { DEFAULT_COLUMNS = 80 }; /* for a terminal that does not know its size */
enum { LINE_BYTES = 2048 };    /* more than a window shows, so a line is not cut here first */

static const char erase_line[] = "\r" ERASE_TO_END_OF_LINE;

/* The lock guards the two strings, and keeps the drawing thread from writing over an erasure. */
static pthread_mutex_t stage_lock = PTHREAD_MUTEX_INITIALIZER;
static char stage_name[LINE_BYTES]; /* "" between stages */
static char stage_percentage[8];

/* The handler of SIGINT reads this, and cannot take the lock. */
static atomic_bool line_is_visible;

void progress_show(const char *format, ...) {
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0) return; /* It is not a terminal. */

    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    /* Cut the line to the window, since one that wraps could not be rewritten. */
    const int columns = window.ws_col ? window.ws_col : DEFAULT_COLUMNS;
    const escaped_text shown = escaped(line);
    line_is_visible = true;
    (void)fprintf(stderr, "\r%.*s" ERASE_TO_END_OF_LINE, bytes_that_fit(shown.text, columns - 1),
                  shown.text);
}

/* Runs until the process ends. */
static void *draw_stages(void *unused) {
    const struct timespec interval = {.tv_nsec = 1000000000 / REDRAWS_PER_SECOND};
    for (int redraws = 1;; redraws++) {
        (void)nanosleep(&interval, NULL);
        const int seconds = redraws / REDRAWS_PER_SECOND;
        pthread_mutex_lock(&stage_lock);
        if (*stage_name && seconds > 0)
            progress_show("%s%s, %d s", stage_name, stage_percentage, seconds);
        pthread_mutex_unlock(&stage_lock);
    }
    return unused;
}

/* Ends the process by the same signal, so that the shell sees the interrupt. */
static void erase_line_and_terminate(int signal_number) {
    if (line_is_visible) (void)!write(STDERR_FILENO, erase_line, sizeof erase_line - 1);
    (void)signal(signal_number, SIG_DFL);
    (void)raise(signal_number);
}

static void start_drawing_thread(void) {
    pthread_t thread;
    if (!isatty(STDERR_FILENO) || pthread_create(&thread, NULL, draw_stages, NULL) != 0) return;
    pthread_detach(thread);
    /* A shell makes its background jobs ignore SIGINT, and they must go on ignoring it. */
    if (signal(SIGINT, erase_line_and_terminate) == SIG_IGN) (void)signal(SIGINT, SIG_IGN);
}

void progress_stage(const char *format, ...) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_drawing_thread);

    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&stage_lock);
    (void)vsnprintf(stage_name, sizeof stage_name, format, arguments);
    *stage_percentage = '\0';
    pthread_mutex_unlock(&stage_lock);
    va_end(arguments);
}

void progress_advance(int64_t done, int64_t total) {
    pthread_mutex_lock(&stage_lock);
    (void)snprintf(stage_percentage, sizeof stage_percentage, ": %d%%", (int)(done * 100 / total));
    pthread_mutex_unlock(&stage_lock);
}

void progress_clear(void) {
    pthread_mutex_lock(&stage_lock);
    if (line_is_visible) (void)fputs(erase_line, stderr);
    line_is_visible = false;
    *stage_name = '\0';
    pthread_mutex_unlock(&stage_lock);
}
