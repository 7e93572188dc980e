/* Stands in for a libcuda.so.1 that is too old for any toolkit that can build the backend. It also
 * says when it is loaded, so that a test can see what starts the driver. */
#include <rmsnorm/types.h>
#include <stdio.h>

__attribute__((constructor)) static void announce(void) { (void)fputs("driver loaded\n", stderr); }

RMS_EXPORT int cuDriverGetVersion(int *version);

int cuDriverGetVersion(int *version) {
    *version = 11040; /* CUDA 11.4 */
    return 0;
}
