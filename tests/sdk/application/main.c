/* Built outside the tree: checks the backend that it is given against the installed `cpu`. */
#include <rmsnorm/check.h>
#include <rmsnorm/rmsnorm.h>
#include <stdio.h>

int main(int argc, char **argv) {
    static rms_check_report report;
    rms_check_args args = rms_check_defaults(NULL, NULL);
    args.y_dtype = RMS_F32;
    rms_status status = rms_device_open("cpu", &args.devices[0]);
    if (!status) status = rms_device_open(argv[argc - 1], &args.devices[1]);
    if (!status) status = rms_check(&args, &report);
    printf("%s\n", status ? rms_last_error() : report.passed ? "passed" : "failed");
    rms_device_release(args.devices[0]);
    rms_device_release(args.devices[1]);
    return !report.passed;
}
