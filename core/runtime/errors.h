/* Each thread keeps the message of its latest failure. common/status.h has the macros that set it.
 */
#ifndef CORE_RUNTIME_ERRORS_H
#define CORE_RUNTIME_ERRORS_H

#include "common/status.h"

/* The size of a message, with its terminating zero. A longer message is cut off. */
#define MESSAGE_CAPACITY 2048

#endif
