/* A device backend whose handles are not addresses, with the example plugin's arithmetic. */
#ifndef TESTS_CHECK_REMOTE_H
#define TESTS_CHECK_REMOTE_H

#include <rmsnorm/plugin.h>

const rms_backend *remote_entry(uint32_t host_abi_version);

extern int remote_countdown; /* the slot call that brings this to 0 fails; -1 for none */
extern int remote_buffers;   /* allocated and not yet freed */

#endif
