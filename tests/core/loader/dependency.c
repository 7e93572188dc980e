#include <rmsnorm/types.h>

RMS_EXPORT int dependency(void);

int dependency(void) { return 0; }
