/* A build that has no rmsnorm command, as on musl, runs the conformance suite from here. */
#include <inttypes.h>
#include <rmsnorm/check.h>
#include <stdio.h>
#include <string.h>

#include "suite.h"

static rms_conform_report report;

static void check_conformance(const char *backend) {
    rms_conform_args args = {.size = sizeof args};
    OK(rms_device_open(backend, &args.device));
    OK(rms_conform_with(&args, &report));
    rms_device_release(args.device);
    CHECK_THAT(report.conforms, "%s: %s", report.findings[0].case_text, report.findings[0].detail);
    CHECK(report.passed > 100 && report.failed == 0);
}

static bool manual_has_line(const char *wanted) {
    FILE *manual = fopen(MANUAL, "r");
    REQUIRE(manual);
    bool found = false;
    for (char line[256]; !found && fgets(line, sizeof line, manual);)
        found = strcmp(line, wanted) == 0;
    (void)fclose(manual);
    return found;
}

TEST(cpu_conforms_with_the_published_fingerprint) {
    check_conformance("cpu");
    char line[64];
    (void)snprintf(line, sizeof line, "fingerprint %016" PRIx64 "\n", report.fingerprint);
    CHECK_THAT(manual_has_line(line), "the manual lacks: %s", line);
}

TEST(the_example_plugin_conforms) { check_conformance(EXAMPLE_PLUGIN); }
