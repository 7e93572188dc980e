/* CUnit without the lists: TEST(name) { ... } registers itself, and suite.c has main.
 * Pass a test's name to the program to run it alone. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include <rmsnorm/rmsnorm.h>

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) { suite_add(#name, name); }          \
    static void name(void)

/* CHECK goes on after a failure; REQUIRE and OK end the test. */
#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)
#define CHECK_THAT(condition, ...) suite_check(condition, __FILE__, __LINE__, __VA_ARGS__)
#define REQUIRE(condition) ((condition) ? suite_pass() : suite_stop(__FILE__, __LINE__, #condition))
#define OK(call)                                                                                   \
    ((call) == RMS_OK ? suite_pass() : suite_stop(__FILE__, __LINE__, rms_last_error()))

/* The call gives this status, and its message contains these words. */
#define FAILS(call, status, words) suite_check_failure(call, status, words, __FILE__, __LINE__)

/* Runs after every test, also one that stopped early. It may CHECK. Call this from a constructor.
 */
void suite_after_each(void (*clean_up)(void));

void suite_add(const char *name, void (*test)(void));
void suite_pass(void);
_Noreturn void suite_stop(const char *file, int line, const char *why);
RMS_PRINTF(4) bool suite_check(bool passed, const char *file, int line, const char *format, ...);
void suite_check_failure(rms_status actual, rms_status expected, const char *words,
                         const char *file, int line);

#endif
