/* The tensors of a file, as the formats list them. */
#include <inttypes.h>
#include <stdarg.h>

#include "io/files/file.h"

rms_status reserve_tensors(rms_file *file, size_t capacity) {
    file->tensors = rms_allocate(capacity + 1, sizeof *file->tensors);
    return file->tensors ? RMS_OK : RMS_ERROR_MEMORY;
}

stored_tensor *add_tensor(rms_file *file, const char *name) {
    stored_tensor *tensor = &file->tensors[file->count];
    tensor->entry.name = format_text("%s", name);
    if (!tensor->entry.name) return NULL;
    file->count++;
    return tensor;
}

void set_problem(stored_tensor *tensor, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(tensor->problem, sizeof tensor->problem, format, arguments);
    va_end(arguments);
    tensor->entry.dtype = RMS_DTYPE_NONE;
}

void set_rank_problem(stored_tensor *tensor, int64_t rank) {
    set_problem(tensor, "has %" PRId64 " dimensions; the limit is %d", rank, RMS_MAX_RANK);
}

bool next_to_save(const rms_dict *tensors, save_order *order) {
    const size_t count = rms_dict_count(tensors);
    while (order->step < 4 * count) {
        const size_t index = order->step % count, pass = order->step / count;
        order->step++;
        order->index = index;
        order->name = rms_dict_name(tensors, index);
        order->tensor = rms_dict_tensor(tensors, index);
        if (rms_dtype_size(rms_tensor_dtype(order->tensor)) == WIDEST_ELEMENT >> pass) return true;
    }
    return false;
}
