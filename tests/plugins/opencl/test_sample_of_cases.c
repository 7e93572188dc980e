/* Runs conformance cases from all over the suite, but few enough for Oclgrind's race detector.
 * CMakeLists.txt names the test to Oclgrind. */
#include <rmsnorm/check.h>

#include "suite.h"

TEST(a_sample_of_cases) {
    static rms_conform_report report;
    rms_device *device;
    OK(rms_device_open("opencl", &device));
    int passed = 0;
    for (int32_t number = 7; number < 4800; number += 299) {
        OK(rms_conform_with(&(rms_conform_args){.size = sizeof(rms_conform_args),
                                                .case_number = number,
                                                .device = device},
                            &report));
        CHECK_THAT(report.failed == 0, "%s: %s", report.case_text, report.findings[0].detail);
        passed += report.passed;
    }
    CHECK(passed >= 8);
    rms_device_release(device);
}
