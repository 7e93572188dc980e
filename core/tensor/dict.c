#include "core/tensor/dict.h"

#include "common/private_api.h"
#include "common/status.h"
#include "core/runtime/text.h"

typedef struct entry {
    char *name;
    rms_tensor *tensor;
} entry;

struct rms_dict {
    entry *entries;
    size_t count, capacity;
};

rms_status rms_dict_new(rms_dict **dict) {
    NOT_NULL(dict);
    rms_dict *made = rms_allocate(1, sizeof *made);
    if (!made) return RMS_ERROR_MEMORY;
    *dict = made;
    return RMS_OK;
}

void rms_dict_release(rms_dict *dict) {
    if (!dict) return;
    for (size_t i = 0; i < dict->count; i++) {
        rms_free(dict->entries[i].name);
        rms_tensor_release(dict->entries[i].tensor);
    }
    rms_free(dict->entries);
    rms_free(dict);
}

static rms_status make_room(rms_dict *dict) {
    if (dict->count < dict->capacity) return RMS_OK;
    const size_t capacity = 2 * dict->capacity + 1;
    entry *entries = rms_allocate(capacity, sizeof *entries);
    if (!entries) return RMS_ERROR_MEMORY;
    for (size_t i = 0; i < dict->count; i++) entries[i] = dict->entries[i];
    rms_free(dict->entries);
    dict->entries = entries;
    dict->capacity = capacity;
    return RMS_OK;
}

rms_status rms_dict_add(rms_dict *dict, const char *name, rms_tensor *tensor) {
    NOT_NULL(dict);
    NOT_NULL(name);
    NOT_NULL(tensor);
    if (rms_dict_find(dict, name))
        return FAIL(RMS_ERROR_ARGUMENT, "there is already a tensor named \"%s\"", name);
    TRY(make_room(dict));
    char *copy = join_names(NULL, name);
    if (!copy) return RMS_ERROR_MEMORY;
    dict->entries[dict->count++] = (entry){copy, rms_tensor_retain(tensor)};
    return RMS_OK;
}

size_t rms_dict_count(const rms_dict *dict) { return dict->count; }

const char *rms_dict_name(const rms_dict *dict, size_t index) {
    return index < dict->count ? dict->entries[index].name : NULL;
}

rms_tensor *rms_dict_tensor(const rms_dict *dict, size_t index) {
    return index < dict->count ? dict->entries[index].tensor : NULL;
}

rms_tensor *rms_dict_find(const rms_dict *dict, const char *name) {
    for (size_t i = 0; name && i < dict->count; i++) {
        if (strcmp(dict->entries[i].name, name) == 0) return dict->entries[i].tensor;
    }
    return NULL;
}
