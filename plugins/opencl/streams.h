/* The slots for streams. Only synchronize is required of a backend. */
#ifndef OPENCL_STREAMS_H
#define OPENCL_STREAMS_H

#include <rmsnorm/plugin.h>

rms_status synchronize(void *state, void *stream, rms_error *error);

rms_status create_stream(void *state, void **stream, rms_error *error);
void destroy_stream(void *state, void *stream);

/* Work that is queued after a hold waits until the hold is released. With these two, `rmsnorm
 * conform` can see whether every slot keeps to its stream, and whether any waits when it
 * must not. */
rms_status hold_stream(void *state, void *stream, void **hold, rms_error *error);
void release_hold(void *state, void *hold);

#endif
