/* A libcuda.so.1 from before this toolkit, which also tells when it is loaded. */
#include <rmsnorm/types.h>
#include <stdio.h>

__attribute__((constructor)) static void announce(void) { (void)fputs("driver loaded\n", stderr); }

RMS_EXPORT int cuDriverGetVersion(int *version);

int cuDriverGetVersion(int *version) {
    *version = 11040;
    return 0;
}
