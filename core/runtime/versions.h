/* The library's version, and the reading of structs from callers that were built against another
 * version. common/structs.h states the rule by which structs grow. */
#ifndef CORE_RUNTIME_VERSIONS_H
#define CORE_RUNTIME_VERSIONS_H

#include "common/structs.h"

/* Returns the error for a struct of this type that uses a later version's option. */
rms_status refuse_newer(const char *type);

#endif
