/* A plugin's file is named rmsnorm-NAME.so. Build tools give it other names by default, such as
 * Cargo's librmsnorm_NAME.so. The search recognizes those too, but only to say what is wrong. */
#ifndef CORE_LOADER_FILE_NAME_H
#define CORE_LOADER_FILE_NAME_H

#include "core/loader/plugin.h"

#define PLUGIN_FILE(name) "rmsnorm-" name ".so"

typedef enum file_kind { OTHER_FILE, NAMED_PLUGIN, MISNAMED_PLUGIN } file_kind;

/* `file` has no folder. Unless it is an OTHER_FILE, `name` gets the backend's name. */
file_kind read_file_name(const char *file, char name[NAME_CAPACITY]);

#endif
