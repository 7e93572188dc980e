/* The conformance suite through its C function. The command's tests check what it reports about
 * each faulty plugin, and those of the opencl plugin check the cases about streams. */
#include "mock.h"
#include "tests/check/fixtures.h"

static rms_conform_report report;

static void count_case(const rms_conform_report *so_far, void *user) {
    int32_t *started = user;
    CHECK(so_far->passed + so_far->unsupported == *started);
    ++*started;
}

TEST(a_device_whose_memory_is_out_of_reach_conforms) {
    int32_t started = 0;
    const rms_conform_args args = {.size = sizeof args,
                                   .device = open_device("mock"),
                                   .starting = count_case,
                                   .user = &started};
    OK(rms_conform_with(&args, &report));
    rms_device_release(args.device);
    CHECK_THAT(report.conforms, "%s: %s", report.findings[0].case_text, report.findings[0].detail);
    CHECK(started == report.total && report.passed + report.unsupported == report.total);
    CHECK(report.passed > 1000);
    CHECK(mock.live_buffers == 0);
}

static const rms_backend *forward_only_entry(uint32_t host_abi_version) {
    static rms_backend backend;
    backend = *mock_entry(host_abi_version);
    backend.name = "inference";
    backend.backward = NULL;
    return &backend;
}

static void refuse_backward_case(const rms_conform_report *so_far, void *saw_threads) {
    CHECK_THAT(!strstr(so_far->case_text, "backward"), "%s", so_far->case_text);
    if (strcmp(so_far->case_text, "many threads") == 0) *(bool *)saw_threads = true;
}

TEST(a_forward_only_device_conforms_and_gets_no_backward_case) {
    OK(rms_backend_register(forward_only_entry));
    SCOPED(rms_device) *device = open_device("inference");
    bool saw_threads = false;
    const rms_conform_args args = {.size = sizeof args,
                                   .device = device,
                                   .quick = true,
                                   .starting = refuse_backward_case,
                                   .user = &saw_threads};
    OK(rms_conform_with(&args, &report));
    CHECK(report.conforms && report.passed > 50 && report.refused == 0 && saw_threads);
}

TEST(a_finding_says_what_was_found_and_why) {
    SCOPED(rms_device) *device = open_device(FAULTY_PLUGIN("weight_twice"));
    const rms_conform_args args = {.size = sizeof args, .device = device, .quick = true};
    OK(rms_conform_with(&args, &report));
    REQUIRE(!report.conforms && report.finding_count > 0);
    const rms_finding *finding = &report.findings[0];
    CHECK(strcmp(finding->fault, "wrong value") == 0 && finding->cases > 1);
    CHECK_THAT(strstr(finding->detail, "dx[0, 0] is"), "%s", finding->detail);
    REQUIRE(report.causes[0].code_count == 1);
    CHECK(strcmp(report.causes[0].codes[0], "gradient-weight") == 0);
    CHECK_THAT(!strstr(finding->detail, "compare the kernel"), "%s", finding->detail);
    CHECK_THAT(strstr(finding->shared, "with a weight, dx fails"), "%s", finding->shared);
}

TEST(a_cause_that_quotes_another_width_than_the_smallest_case_says_so) {
    SCOPED(rms_device) *device = open_device(FAULTY_PLUGIN("padded_width"));
    const rms_conform_args args = {.size = sizeof args, .device = device, .quick = true};
    OK(rms_conform_with(&args, &report));
    REQUIRE(report.finding_count > 0 && strstr(report.findings[0].case_text, "width 1,"));
    const char *cause = report.causes[0].text;
    CHECK_THAT(strstr(cause, "by 96, not 65") && strstr(cause, "(seen at a width of 65)"), "%s",
               cause);
}

TEST(a_finding_without_a_cause_says_what_to_do) {
    SCOPED(rms_device) *device = open_device(FAULTY_PLUGIN("no_accumulation"));
    const rms_conform_args args = {.size = sizeof args, .device = device, .quick = true};
    OK(rms_conform_with(&args, &report));
    REQUIRE(report.finding_count > 0);
    CHECK(!*report.causes[0].text && report.causes[0].code_count == 0);
    CHECK(strstr(report.findings[0].detail, "; compare the kernel with"));
}

TEST(conform_refuses_bad_arguments) {
    rms_conform_args args = {.size = sizeof args};
    FAILS(rms_conform_with(&args, &report), RMS_ERROR_ARGUMENT, "needs a device");
    SCOPED(rms_device) *device = open_device("mock");
    args.device = device;
    args.case_number = 1000000;
    FAILS(rms_conform_with(&args, &report), RMS_ERROR_ARGUMENT, "no case 1000000");
    args.case_number = -1;
    FAILS(rms_conform_with(&args, &report), RMS_ERROR_ARGUMENT, "no case -1");
}
