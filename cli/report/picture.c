#include "cli/report/picture.h"

#include <inttypes.h>
#include <math.h>
#include <rmsnorm/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/text.h"
#include "common/atomic_file.h"
#include "common/call.h"
#include "common/status.h"

/* The layout, in pixels. */
enum {
    CELL_SIZE = 8,
    PANEL_WIDTH = RMS_MAP_COLUMNS * CELL_SIZE,
    MIN_PANEL_HEIGHT = 3 * CELL_SIZE, /* so that the labels of the first and last row fit */
    LEFT_MARGIN = 56,                 /* holds those labels */
    RIGHT_MARGIN = 2 * CELL_SIZE,
    BOTTOM_MARGIN = CELL_SIZE,
    TITLE_HEIGHT = 32,        /* above each panel, and for the legend after the last one */
    COLUMN_LABEL_HEIGHT = 14, /* below each panel */
    LEGEND_CAPTION_WIDTH = 110,
    LEGEND_ENTRY_WIDTH = 58
};

/* Errors that rounding explains are pale. Larger ones get darker, so the order shows in
 * grey too. */
static const struct {
    float up_to_ulp;
    const char *colour, *label;
} shades[] = {
    {0, "#f7f7f7", "0"},           {1, "#d6e6f4", "1"},     {4, "#9ecae1", "4"},
    {16, "#fdd97a", "16"},         {256, "#f8963c", "256"}, {65536, "#d7301f", "65536"},
    {INFINITY, "#4d0019", "more"},
};
enum { SHADE_COUNT = sizeof shades / sizeof *shades };

static int shade_of(float ulp) {
    int shade = 0;
    while (ulp > shades[shade].up_to_ulp) shade++;
    return shade;
}

/* A small tensor has one cell for each row or column, and leaves the rest of its map unused. */
static int cell_rows(const rms_error_map *map) {
    return map->rows < RMS_MAP_ROWS ? (int)map->rows : RMS_MAP_ROWS;
}

static int cell_columns(const rms_error_map *map) {
    return map->columns < RMS_MAP_COLUMNS ? (int)map->columns : RMS_MAP_COLUMNS;
}

static int panel_height(const rms_error_map *map) {
    const int height = cell_rows(map) * CELL_SIZE;
    return height > MIN_PANEL_HEIGHT ? height : MIN_PANEL_HEIGHT;
}

/* From the top of one panel to the top of the next. */
static int panel_pitch(const rms_error_map *map) {
    return panel_height(map) + COLUMN_LABEL_HEIGHT + TITLE_HEIGHT;
}

static void write_title(FILE *svg, const char *title) {
    const escaped_text printable = escaped(title);
    (void)fputs("<text y='-8' font-weight='bold'>", svg);
    for (const char *c = printable.text; *c; c++) {
        if (strchr("<>&", *c)) {
            (void)fprintf(svg, "&#%d;", *c);
        } else {
            (void)fputc(*c, svg);
        }
    }
    (void)fputs("</text>\n", svg);
}

/* One path for all cells of a shade, with a rectangle for each run of them in a row. Its unit of
 * length is a cell. */
static void write_cells_of_shade(FILE *svg, const rms_error_map *map, int shade) {
    (void)fprintf(svg, "<path fill='%s' d='", shades[shade].colour);
    for (int row = 0; row < cell_rows(map); row++) {
        int start = 0;
        while (start < cell_columns(map)) {
            int end = start;
            while (end < cell_columns(map) && shade_of(map->ulp[row][end]) == shade) end++;
            if (end > start) (void)fprintf(svg, "M%d %dH%dv1H%dz", start, row, end, start);
            start = end + 1;
        }
    }
    (void)fputs("'/>\n", svg);
}

/* The frame, and the numbers of the tensor's first and last row and column. */
static void write_axes(FILE *svg, const rms_error_map *map) {
    const int height = panel_height(map), below = height + COLUMN_LABEL_HEIGHT;
    (void)fprintf(svg, "<rect width='%d' height='%d' fill='none' stroke='#888'/>\n", PANEL_WIDTH,
                  height);
    (void)fputs("<g text-anchor='end'><text x='-4' y='9'>row 0</text>", svg);
    (void)fprintf(svg, "<text x='-4' y='%d'>%" PRId64 "</text>", height, map->rows - 1);
    (void)fprintf(svg, "<text x='%d' y='%d'>%" PRId64 "</text></g>\n", PANEL_WIDTH, below,
                  map->columns - 1);
    (void)fprintf(svg, "<text y='%d'>column 0</text>\n", below);
}

static void write_panel(FILE *svg, const picture_panel *panel, int top) {
    const rms_error_map *map = panel->map;
    (void)fprintf(svg, "<g transform='translate(%d %d)'>\n", LEFT_MARGIN, top);
    write_title(svg, panel->title);
    (void)fprintf(svg, "<g transform='scale(%g %g)' shape-rendering='crispEdges'>\n",
                  (double)PANEL_WIDTH / cell_columns(map),
                  (double)panel_height(map) / cell_rows(map));
    for (int shade = 0; shade < SHADE_COUNT; shade++) write_cells_of_shade(svg, map, shade);
    (void)fputs("</g>\n", svg);
    write_axes(svg, map);
    (void)fputs("</g>\n", svg);
}

static void write_legend(FILE *svg, int bottom) {
    enum { SWATCH_SIZE = 10, SWATCH_GAP = 4, BASELINE_RISE = 6 };
    const int baseline = bottom - BASELINE_RISE;
    (void)fprintf(svg, "<text x='%d' y='%d'>largest ulp, up to</text>\n", LEFT_MARGIN, baseline);
    for (int shade = 0; shade < SHADE_COUNT; shade++) {
        const int left = LEFT_MARGIN + LEGEND_CAPTION_WIDTH + shade * LEGEND_ENTRY_WIDTH;
        (void)fprintf(svg, "<rect x='%d' y='%d' width='%d' height='%d' fill='%s' stroke='#888'/>",
                      left, baseline + 1 - SWATCH_SIZE, SWATCH_SIZE, SWATCH_SIZE,
                      shades[shade].colour);
        (void)fprintf(svg, "<text x='%d' y='%d'>%s</text>\n", left + SWATCH_SIZE + SWATCH_GAP,
                      baseline, shades[shade].label);
    }
}

static void write_svg(FILE *svg, const picture_panel *panels, int count) {
    int bottom = TITLE_HEIGHT;
    for (int i = 0; i < count; i++) bottom += panel_pitch(panels[i].map);
    (void)fprintf(svg,
                  "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
                  "font-family='sans-serif' font-size='11'>\n"
                  "<rect width='100%%' height='100%%' fill='white'/>\n",
                  LEFT_MARGIN + PANEL_WIDTH + RIGHT_MARGIN, bottom + BOTTOM_MARGIN);
    int top = TITLE_HEIGHT;
    for (int i = 0; i < count; i++) {
        write_panel(svg, &panels[i], top);
        top += panel_pitch(panels[i].map);
    }
    write_legend(svg, bottom);
    (void)fputs("</svg>\n", svg);
}

/* Returns the SVG as a string for the caller to free, or NULL if memory ran out. */
static char *render(const picture_panel *panels, int count) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream) return NULL;
    write_svg(stream, panels, count);
    const bool is_complete = !ferror(stream);
    if (fclose(stream) == 0 && is_complete) return text;
    free(text);
    return NULL;
}

static rms_status write_string(int fd, void *text) {
    return write_bytes(fd, text, (int64_t)strlen(text));
}

static rms_status add_path_to_error(const char *path, rms_status status) {
    if (status == RMS_OK) return RMS_OK;
    return FAIL(status, "cannot write %s: %s", path, rms_last_error());
}

rms_status check_picture_path(const char *path) {
    return add_path_to_error(path, atomic_file_check(path));
}

rms_status write_picture(const char *path, const picture_panel *panels, int count) {
    char *svg = render(panels, count);
    if (!svg) return FAIL(RMS_ERROR_MEMORY, "cannot write %s: out of memory", path);
    const rms_status status = atomic_file_write(path, write_string, svg);
    free(svg);
    return add_path_to_error(path, status);
}

rms_status write_picture_of_outputs(const char *path, const rms_error_map *maps) {
    picture_panel panels[RMS_ROLES];
    int count = 0;
    EACH_OUTPUT (r) {
        if (maps[r].rows > 0)
            panels[count++] = (picture_panel){.title = role_name(r), .map = &maps[r]};
    }
    return write_picture(path, panels, count);
}
