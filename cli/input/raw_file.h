/* --raw-dtype and --raw-shape, which describe files that do not say what they hold. */
#ifndef CLI_RAW_H
#define CLI_RAW_H

#include "cli/cli.h"

/* Opens any tensor file, with what those options say about it. */
rms_status raw_open(const char *path, const cli_call_options *options, rms_file **file);

/* These fail where a raw file's size may be due to a wrong dtype. They pass any other file. */
rms_status raw_require_whole_shape(const char *path, const cli_call_options *options,
                                   const rms_file_entry *entry);
rms_status raw_require_clear_weight(const char *path, const cli_call_options *options,
                                    const rms_file_entry *entry);

#endif
