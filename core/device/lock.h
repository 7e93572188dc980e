/* The one lock of the core. It guards the list of open devices, and keeps the ABI's promise that
 * open, close and device_count never run at once. */
#ifndef CORE_DEVICE_LOCK_H
#define CORE_DEVICE_LOCK_H

#include <stdbool.h>

/* Returns false if this thread already holds the lock, as when a slot opens another device. Pass
 * the result to device_unlock. */
bool device_lock(void);
void device_unlock(bool locked);

#endif
