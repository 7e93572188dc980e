/* --picture: draws error maps as one SVG file. Each map is a panel, with the tensor's rows going
 * down and its columns across. The file is replaced whole or not at all. */
#ifndef CLI_REPORT_PICTURE_H
#define CLI_REPORT_PICTURE_H

#include <rmsnorm/check.h>

typedef struct picture_panel {
    const char *title;
    const rms_error_map *map;
} picture_panel;

/* Fails if a picture could not be written to this path. It writes nothing. */
rms_status check_picture_path(const char *path);

rms_status write_picture(const char *path, const picture_panel *panels, int count);

/* Draws the maps that rms_check or rms_explain has filled in. `maps` is indexed by role. */
rms_status write_picture_of_outputs(const char *path, const rms_error_map *maps);

#endif
