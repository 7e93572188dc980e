#include "cli/report/picture.h"

#include <inttypes.h>
#include <math.h>
#include <rmsnorm/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/exit_status.h"
#include "cli/report/text.h"
#include "common/atomic_file.h"
#include "common/status.h"

/* The layout, in pixels. */
enum {
    CELL_SIZE = 8,
    PANEL_WIDTH = RMS_MAP_COLUMNS * CELL_SIZE,
    MIN_PANEL_HEIGHT = 3 * CELL_SIZE, /* so that the labels of the first and last row fit */
    LEFT_MARGIN = 72,                 /* holds those labels */
    RIGHT_MARGIN = 40,
    PICTURE_WIDTH = LEFT_MARGIN + PANEL_WIDTH + RIGHT_MARGIN,
    LINE_HEIGHT = 16, /* of text */
    LEGEND_CAPTION_WIDTH = 56,
    LEGEND_ENTRY_WIDTH = 64
};

/* Text is wrapped by the columns that a terminal would give it. So many fit in a panel's width. */
enum { TEXT_COLUMNS = 76, TITLE_COLUMNS = 54 };

#define GREEN "#1a7f37"
#define RED "#b3261e"
#define AMBER "#9a6700"

/* Larger errors are darker, so the order shows in grey too. A right result can be many ulp off in
 * places, so a panel that passed stays blue throughout. */
static const struct {
    float up_to_ulp;
    const char *label, *colour_if_passed, *colour_if_failed;
} shades[] = {
    {0, "0", "#fafafa", "#fafafa"},           {1, "1", "#e3eef8", "#fff0c2"},
    {4, "4", "#c6dbef", "#fedd8a"},           {16, "16", "#9ecae1", "#fdb85c"},
    {256, "256", "#6baed6", "#f58232"},       {65536, "65536", "#4292c6", "#d7301f"},
    {INFINITY, "more", "#2171b5", "#67001f"},
};
enum { SHADE_COUNT = sizeof shades / sizeof *shades };

static int shade_of(float ulp) {
    int shade = 0;
    while (ulp > shades[shade].up_to_ulp) shade++;
    return shade;
}

static const char *colour_of(int shade, bool failed) {
    return failed ? shades[shade].colour_if_failed : shades[shade].colour_if_passed;
}

/* --- Text --- */

/* The picture is drawn from the top down. */
typedef struct canvas {
    FILE *svg;
    int bottom; /* of what has been drawn */
} canvas;

static void write_characters(FILE *svg, const char *printable, int bytes) {
    for (const char *c = printable; c < printable + bytes; c++) {
        if (strchr("<>&", *c)) {
            (void)fprintf(svg, "&#%d;", *c);
        } else {
            (void)fputc(*c, svg);
        }
    }
}

/* The bytes of the first line. It ends after a space, if there is one in its second half. */
static int first_line_of(const char *printable, int columns) {
    const int fitting = bytes_that_fit(printable, columns);
    if (!printable[fitting]) return fitting;
    const char *space = memrchr(printable, ' ', (size_t)fitting);
    return space && space - printable > fitting / 2 ? (int)(space - printable) + 1 : fitting;
}

/* Draws a few lines of text. `style` holds SVG attributes. */
RMS_PRINTF(4)
static void draw_text(canvas *page, const char *style, int columns, const char *format, ...) {
    enum { MOST_LINES = 4 };
    char text[sizeof(escaped_text)];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    const escaped_text printable = escaped(text);
    const char *rest = printable.text;
    (void)fprintf(page->svg, "<text %s>", style);
    for (int line = 0; line < MOST_LINES && *rest; line++) {
        const int bytes = first_line_of(rest, columns);
        page->bottom += LINE_HEIGHT;
        (void)fprintf(page->svg, "<tspan x='%d' y='%d'>", LEFT_MARGIN, page->bottom);
        write_characters(page->svg, rest, bytes);
        rest += bytes;
        (void)fprintf(page->svg, "%s</tspan>", *rest && line == MOST_LINES - 1 ? "..." : "");
    }
    (void)fputs("</text>\n", page->svg);
}

static const char *style_of_verdict(int exit_status) {
    if (exit_status == EXIT_OK) return "id='verdict' font-weight='bold' fill='" GREEN "'";
    if (exit_status == EXIT_ERROR) return "id='verdict' font-weight='bold' fill='" AMBER "'";
    return "id='verdict' font-weight='bold' fill='" RED "'";
}

static void draw_heading(canvas *page, const picture_heading *heading) {
    page->bottom += LINE_HEIGHT;
    draw_text(page, "id='title' font-size='16' font-weight='bold'", TITLE_COLUMNS, "rmsnorm %s%s%s",
              heading->command, heading->input ? " on " : "", heading->input ? heading->input : "");
    page->bottom += LINE_HEIGHT / 4;
    draw_text(page, "id='sides'", TEXT_COLUMNS, "%s against %s", heading->sides[0],
              heading->sides[1]);
    draw_text(page, style_of_verdict(heading->exit_status), TEXT_COLUMNS, "%s", heading->verdict);
}

/* --- Panels --- */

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

/* One path for all cells of a shade, with a rectangle for each run of them in a row. Its unit of
 * length is a cell. */
static void write_cells_of_shade(FILE *svg, const picture_panel *panel, int shade) {
    const rms_error_map *map = panel->map;
    (void)fprintf(svg, "<path fill='%s' d='", colour_of(shade, panel->failed));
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
    const int height = panel_height(map), below = height + LINE_HEIGHT - 2;
    (void)fprintf(svg, "<rect width='%d' height='%d' fill='none' stroke='#888'/>\n", PANEL_WIDTH,
                  height);
    (void)fputs("<g text-anchor='end'><text x='-4' y='9'>row 0</text>", svg);
    if (map->rows > 1)
        (void)fprintf(svg, "<text x='-4' y='%d'>%" PRId64 "</text>", height, map->rows - 1);
    (void)fprintf(svg, "<text x='%d' y='%d'>%" PRId64 "</text></g>\n", PANEL_WIDTH, below,
                  map->columns - 1);
    (void)fprintf(svg, "<text y='%d'>column 0</text>\n", below);
}

static void draw_panel(canvas *page, const picture_panel *panel) {
    const rms_error_map *map = panel->map;
    FILE *svg = page->svg;
    page->bottom += LINE_HEIGHT;
    (void)fputs("<g class='panel'>\n", svg);
    draw_text(page, panel->failed ? "font-weight='bold' fill='" RED "'" : "font-weight='bold'",
              TEXT_COLUMNS, "%s: %s", panel->title, panel->note);
    page->bottom += LINE_HEIGHT / 2;
    (void)fprintf(svg, "<g transform='translate(%d %d)'>\n", LEFT_MARGIN, page->bottom);
    (void)fprintf(svg, "<g transform='scale(%g %g)' shape-rendering='crispEdges'>\n",
                  (double)PANEL_WIDTH / cell_columns(map),
                  (double)panel_height(map) / cell_rows(map));
    for (int shade = 0; shade < SHADE_COUNT; shade++) write_cells_of_shade(svg, panel, shade);
    (void)fputs("</g>\n", svg);
    write_axes(svg, map);
    (void)fputs("</g></g>\n", svg);
    page->bottom += panel_height(map) + LINE_HEIGHT;
}

static void draw_shades(canvas *page, bool failed) {
    enum { SWATCH_SIZE = 10, SWATCH_GAP = 4 };
    draw_text(page, "", TEXT_COLUMNS, "%s", failed ? "failed" : "passed");
    for (int shade = 0; shade < SHADE_COUNT; shade++) {
        const int left = LEFT_MARGIN + LEGEND_CAPTION_WIDTH + shade * LEGEND_ENTRY_WIDTH;
        (void)fprintf(page->svg,
                      "<rect x='%d' y='%d' width='%d' height='%d' fill='%s' stroke='#888'/>"
                      "<text x='%d' y='%d'>%s</text>\n",
                      left, page->bottom + 1 - SWATCH_SIZE, SWATCH_SIZE, SWATCH_SIZE,
                      colour_of(shade, failed), left + SWATCH_SIZE + SWATCH_GAP, page->bottom,
                      shades[shade].label);
    }
}

/* The legend has only the sets of colours that some panel uses. */
static void draw_legend(canvas *page, const char *unit, const picture_panel *panels, int count) {
    int failed_count = 0;
    for (int i = 0; i < count; i++) failed_count += panels[i].failed;
    page->bottom += LINE_HEIGHT;
    draw_text(page, "", TEXT_COLUMNS, "A cell's largest difference, in %s, is up to:", unit);
    if (failed_count < count) draw_shades(page, false);
    if (failed_count > 0) draw_shades(page, true);
}

/* --- The file --- */

/* What the file holds between its outermost tags, which need its height. */
typedef struct drawing {
    char *text;
    size_t length;
    int height;
} drawing;

/* Returns false if memory ran out. The caller frees the text in either case. */
static bool draw(const picture_heading *heading, const picture_panel *panels, int count,
                 drawing *result) {
    canvas page = {.svg = open_memstream(&result->text, &result->length)};
    if (!page.svg) return false;
    draw_heading(&page, heading);
    for (int i = 0; i < count; i++) draw_panel(&page, &panels[i]);
    draw_legend(&page, heading->unit, panels, count);
    result->height = page.bottom + LINE_HEIGHT;
    const bool is_complete = !ferror(page.svg);
    return fclose(page.svg) == 0 && is_complete;
}

static rms_status write_drawing(int fd, void *content) {
    static const char end[] = "</svg>\n";
    const drawing *drawn = content;
    char start[256];
    const int length = snprintf(start, sizeof start,
                                "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
                                "font-family='sans-serif' font-size='11'>\n"
                                "<rect width='100%%' height='100%%' fill='white'/>\n",
                                PICTURE_WIDTH, drawn->height);
    TRY(write_bytes(fd, start, length));
    TRY(write_bytes(fd, drawn->text, (int64_t)drawn->length));
    return write_bytes(fd, end, sizeof end - 1);
}

static rms_status add_path_to_error(const char *path, rms_status status) {
    if (status == RMS_OK) return RMS_OK;
    return FAIL(status, "cannot write %s: %s", path, rms_last_error());
}

rms_status check_picture_path(const char *path) {
    return add_path_to_error(path, atomic_file_check(path));
}

rms_status write_picture(const char *path, const picture_heading *heading,
                         const picture_panel *panels, int count) {
    drawing drawn = {0};
    const rms_status status = draw(heading, panels, count, &drawn)
                                  ? atomic_file_write(path, write_drawing, &drawn)
                                  : FAIL(RMS_ERROR_MEMORY, "out of memory");
    free(drawn.text);
    return add_path_to_error(path, status);
}
