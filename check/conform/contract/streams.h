/* Checks what a backend's slots, the functions of its rms_backend, do with a stream. Each check
 * holds a stream, which means that it blocks it so that nothing on it can run. Whatever happens
 * during the hold has then certainly not waited for that stream.
 *
 * Each queues the work that the settings `work`, `direction` and `without_affine` describe. */
#ifndef CHECK_CONFORM_CONTRACT_STREAMS_H
#define CHECK_CONFORM_CONTRACT_STREAMS_H

#include "check/conform/contract/settings.h"
#include "check/conform/subject.h"

/* Queuing the work returns at once, and writes nothing until the stream is released. */
rms_status check_queuing(test_subject *subject, const contract_settings *settings);

/* Work on the caller's stream does not wait for the default stream. */
rms_status check_own_stream(test_subject *subject, const contract_settings *settings);

/* An upload does not overtake a copy that reads its target. */
rms_status check_upload_order(test_subject *subject, const contract_settings *settings);

/* A download does not overtake a copy that writes its source. */
rms_status check_download_order(test_subject *subject, const contract_settings *settings);

/* synchronize waits for the stream, which is the default one if `on_default_stream` is set. */
rms_status check_synchronize(test_subject *subject, const contract_settings *settings);

/* A buffer that is freed while queued work reads it is not reused until that work is done. */
rms_status check_early_free(test_subject *subject, const contract_settings *settings);

/* Work on another device does not wait for this one's default stream. */
rms_status check_separate_queues(test_subject *subject, const contract_settings *settings);

#endif
