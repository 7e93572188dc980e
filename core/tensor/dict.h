/* A dict holds named tensors in the order that they were added, and a reference to each. Finding a
 * name takes linear time, which is enough for the parameters of a model's norms. */
#ifndef CORE_TENSOR_DICT_H
#define CORE_TENSOR_DICT_H

#include <rmsnorm/dict.h>

/* For SCOPED(rms_dict). */
static inline void release_rms_dict(rms_dict **dict) { rms_dict_release(*dict); }

#endif
