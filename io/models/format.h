/* What a format of models provides.
 *
 * A format only lists a model's norms and their conventions. The weights are loaded later, by name,
 * from files that rms_file_open can read. To add a format, write a module that defines a
 * model_format, and list it in open.c. If its files are of a new kind too, they need a file_format
 * (io/files/format.h). */
#ifndef IO_MODELS_FORMAT_H
#define IO_MODELS_FORMAT_H

#include "io/models/model.h"

typedef struct model_format {
    /* Whether this format should read what is at the path, which exists. */
    bool (*recognizes)(const char *path, bool is_folder);

    /* Reads the model at model->path: sets its type, and adds its shards and its layers. It reads
     * no weight. Its error messages name the file that they are about. */
    rms_status (*read)(rms_model *model);
} model_format;

#endif
