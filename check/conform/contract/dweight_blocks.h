/* Checks that a backend which promises the same bits cuts dweight's rows into the right blocks.
 *
 * docs/reference/numerics.md caps the number of those blocks, and that cap depends on the width
 * only past 2^23 elements. An ordinary case of that size would take too much memory, and the oracle
 * too much time. So here the rows overlap, and the result is only compared with cpu's bits. */
#ifndef CHECK_CONFORM_CONTRACT_DWEIGHT_BLOCKS_H
#define CHECK_CONFORM_CONTRACT_DWEIGHT_BLOCKS_H

#include "check/conform/contract/settings.h"
#include "check/conform/subject.h"

/* It reads the settings `rows`, `width` and `groups`, and sets the subject's hash. */
rms_status check_dweight_blocks(test_subject *subject, const contract_settings *settings);

#endif
