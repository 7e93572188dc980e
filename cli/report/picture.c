/* Error maps as one SVG file: a panel for each, with rows down and columns across. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "common/atomic_file.h"

enum { CELL = 8, LEFT = 56, TOP = 32, BELOW = 28, WIDTH = RMS_MAP_COLUMNS * CELL };

/* Rounding is pale, and the rest darkens with size, also in grey. */
static const struct {
    float up_to;
    const char *colour, *label;
} shades[] = {{0, "#f7f7f7", "0"},          {1, "#d6e6f4", "1"},     {4, "#9ecae1", "4"},
              {16, "#fdd97a", "16"},        {256, "#f8963c", "256"}, {65536, "#d7301f", "65536"},
              {INFINITY, "#4d0019", "more"}};
enum { SHADES = sizeof shades / sizeof shades[0] };

static int shade_of(float ulp) {
    int shade = 0;
    while (ulp > shades[shade].up_to) shade++;
    return shade;
}

static int cells(int64_t count, int most) { return count < most ? (int)count : most; }

static int height_of(const rms_error_map *map) {
    return CELL * (map->rows < 3 ? 3 : cells(map->rows, RMS_MAP_ROWS));
}

static void write_escaped(FILE *file, const char *text) {
    const cli_text safe = cli_safe(text);
    for (const char *c = safe.text; *c; c++)
        (void)fprintf(file, strchr("<>&", *c) ? "&#%d;" : "%c", *c);
}

static void write_panel(FILE *file, const cli_panel *panel, int top) {
    const rms_error_map *map = panel->map;
    const int rows = cells(map->rows, RMS_MAP_ROWS), columns = cells(map->columns, RMS_MAP_COLUMNS);
    const int height = height_of(map);
    (void)fprintf(file, "<g transform='translate(%d %d)'>\n<text y='-8' font-weight='bold'>", LEFT,
                  top);
    write_escaped(file, panel->title);
    (void)fprintf(file, "</text>\n<g transform='scale(%g %g)' shape-rendering='crispEdges'>\n",
                  (double)WIDTH / columns, (double)height / rows);
    for (int shade = 0; shade < SHADES; shade++) {
        (void)fprintf(file, "<path fill='%s' d='", shades[shade].colour);
        for (int row = 0; row < rows; row++) {
            for (int start = 0, end = 0; start < columns; start = ++end) {
                while (end < columns && shade_of(map->ulp[row][end]) == shade) end++;
                if (end > start) (void)fprintf(file, "M%d %dH%dv1H%dz", start, row, end, start);
            }
        }
        (void)fputs("'/>\n", file);
    }
    (void)fprintf(
        file,
        "</g>\n<rect width='%d' height='%d' fill='none' stroke='#888'/>\n"
        "<g text-anchor='end'><text x='-4' y='9'>row 0</text>"
        "<text x='-4' y='%d'>%" PRId64 "</text><text x='%d' y='%d'>%" PRId64 "</text></g>\n"
        "<text y='%d'>column 0</text>\n</g>\n",
        WIDTH, height, height, map->rows - 1, WIDTH, height + 14, map->columns - 1, height + 14);
}

static void write_svg(FILE *file, const cli_panel *panels, int count) {
    int height = TOP;
    for (int i = 0; i < count; i++) height += TOP + height_of(panels[i].map) + BELOW / 2;
    (void)fprintf(file,
                  "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
                  "font-family='sans-serif' font-size='11'>\n"
                  "<rect width='100%%' height='100%%' fill='white'/>\n",
                  LEFT + WIDTH + 2 * CELL, height + CELL);
    int top = TOP;
    for (int i = 0; i < count; i++) {
        write_panel(file, &panels[i], top);
        top += TOP + height_of(panels[i].map) + BELOW / 2;
    }
    (void)fprintf(file, "<text x='%d' y='%d'>largest ulp, up to</text>\n", LEFT, top - 6);
    for (int i = 0, x = LEFT + 110; i < SHADES; i++, x += 58) {
        (void)fprintf(file,
                      "<rect x='%d' y='%d' width='10' height='10' fill='%s' stroke='#888'/>"
                      "<text x='%d' y='%d'>%s</text>\n",
                      x, top - 15, shades[i].colour, x + 14, top - 6, shades[i].label);
    }
    (void)fputs("</svg>\n", file);
}

static rms_status name_the_picture(const char *path, rms_status status) {
    return status ? rms_set_error(status, "cannot write %s: %s", path, rms_last_error()) : RMS_OK;
}

rms_status cli_check_picture(const char *path) {
    return name_the_picture(path, atomic_file_check(path));
}

static rms_status write_text(int fd, void *text) {
    return write_bytes(fd, text, (int64_t)strlen(text));
}

rms_status cli_write_picture(const char *path, const cli_panel *panels, int count) {
    char *svg = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&svg, &size);
    if (memory) write_svg(memory, panels, count);
    const bool failed = !memory || ferror(memory) | (fclose(memory) != 0) || !svg;
    const rms_status status = failed ? rms_set_error(RMS_ERROR_MEMORY, "out of memory")
                                     : atomic_file_write(path, write_text, svg);
    free(svg);
    return name_the_picture(path, status);
}

rms_status cli_picture_outputs(const char *path, const rms_error_map *maps) {
    cli_panel panels[RMS_ROLES];
    int count = 0;
    for (rms_role r = RMS_X; r < RMS_ROLES; r++)
        if (maps[r].rows > 0) panels[count++] = (cli_panel){rms_roles[r].field.name, &maps[r]};
    return cli_write_picture(path, panels, count);
}
