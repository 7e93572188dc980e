/* Named tensors, in the order they were added. The rules in rmsnorm.h apply. */
#ifndef RMSNORM_DICT_H
#define RMSNORM_DICT_H

#include "tensor.h"

RMS_BEGIN_DECLS

typedef struct rms_dict rms_dict;

RMS_EXPORT rms_status rms_dict_new(rms_dict **dict);
RMS_EXPORT void rms_dict_release(rms_dict *dict);

/* Copies the name and retains the tensor. A name that is already there is RMS_ERROR_ARGUMENT. */
RMS_EXPORT rms_status rms_dict_add(rms_dict *dict, const char *name, rms_tensor *tensor);

RMS_EXPORT size_t rms_dict_count(const rms_dict *dict);
/* Each returns NULL where there is no such entry. */
RMS_EXPORT const char *rms_dict_name(const rms_dict *dict, size_t index);
RMS_EXPORT rms_tensor *rms_dict_tensor(const rms_dict *dict, size_t index);
RMS_EXPORT rms_tensor *rms_dict_find(const rms_dict *dict, const char *name);

RMS_END_DECLS

#endif
