#include "suite.h"

#include <CUnit/Basic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static CU_pSuite suite;
static void (*after_each)(void);

void suite_after_each(void (*clean_up)(void)) { after_each = clean_up; }

void suite_add(const char *name, void (*test)(void)) {
    if (!suite && CU_initialize_registry() == CUE_SUCCESS) suite = CU_add_suite("all", NULL, NULL);
    if (!CU_add_test(suite, name, test)) abort();
}

void suite_pass(void) { CU_PASS(""); }

void suite_stop(const char *file, int line, const char *why) {
    CU_assertImplementation(CU_FALSE, (unsigned)line, why, file, "", CU_TRUE);
    abort(); /* reached only outside a test: CUnit jumps out of one */
}

bool suite_check(bool passed, const char *file, int line, const char *format, ...) {
    char why[2048] = "";
    if (!passed) {
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(why, sizeof why, format, arguments);
        va_end(arguments);
    }
    CU_assertImplementation(passed, (unsigned)line, why, file, "", CU_FALSE);
    return passed;
}

void suite_check_failure(rms_status actual, rms_status expected, const char *words,
                         const char *file, int line) {
    suite_check(actual == expected && strstr(rms_last_error(), words), file, line,
                "expected %s with \"%s\", got %s: %s", rms_status_name(expected), words,
                rms_status_name(actual), actual == RMS_OK ? "" : rms_last_error());
}

int main(int argc, char **argv) {
    if (!suite) return EXIT_FAILURE;
    suite->pTearDownFunc = after_each;
    CU_basic_set_mode(CU_BRM_VERBOSE);
    if (argc > 1) {
        CU_basic_run_test(suite, CU_get_test_by_name(argv[1], suite));
    } else {
        CU_basic_run_tests();
    }
    const bool passed = CU_get_number_of_asserts() > 0 && CU_get_number_of_failure_records() == 0;
    CU_cleanup_registry();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
