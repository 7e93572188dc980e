/* --picture: draws error maps as one SVG file. A heading says what was compared, and the verdict.
 * Below it each map is a panel, with the tensor's rows going down and its columns across. The file
 * is replaced whole or not at all. All text may come from a user. */
#ifndef CLI_REPORT_PICTURE_H
#define CLI_REPORT_PICTURE_H

#include <rmsnorm/check.h>

typedef struct picture_heading {
    const char *command; /* such as "check" */
    const char *input;   /* the X that both sides computed from, or NULL */
    const char *sides[2];
    const char *verdict; /* as the command prints it; a long one is cut short */
    int exit_status;     /* picks the verdict's colour */
    const char *unit;    /* what the maps count, such as "ulp" */
} picture_heading;

typedef struct picture_panel {
    const char *title;
    const rms_error_map *map;
    bool failed;    /* Only such a panel gets warm colours. */
    char note[256]; /* follows the title, and says how this tensor fared */
} picture_panel;

/* Fails if a picture could not be written to this path. It writes nothing. */
rms_status check_picture_path(const char *path);

rms_status write_picture(const char *path, const picture_heading *heading,
                         const picture_panel *panels, int count);

#endif
