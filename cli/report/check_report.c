#include "cli/report/check_report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/report/difference.h"
#include "cli/report/json.h"
#include "cli/report/picture.h"
#include "cli/report/text.h"
#include "common/call.h"
#include "common/shapes.h"

/* --- One output of one section --- */

typedef struct compared_output {
    const check_results *results;
    const rms_check_output *figures;
    const double *scaled_ulp; /* for each side */
    rms_role role;
} compared_output;

/* Lists the outputs that some case of the section had, and returns their number. */
static int list_outputs(const check_results *results, const check_section *section,
                        compared_output outputs[RMS_ROLES]) {
    int count = 0;
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
        const compared_output output = {.results = results,
                                        .figures = &section->report.outputs[k],
                                        .scaled_ulp = section->report.scaled_ulp[k],
                                        .role = role_of_output(k)};
        if (output.figures->between.count > 0) outputs[count++] = output;
    }
    return count;
}

/* The shape in which to locate the worst element of one of the output's differences. Built-in cases
 * have many shapes, so there it is one with the width of the case that holds that element. */
static rms_shape shape_for(const compared_output *output, const rms_difference *difference) {
    const rms_args *call = output->results->call;
    if (call) return rms_tensor_shape(call->tensors[rms_roles[output->role].like]);
    const int64_t width = difference->worst_width;
    return is_reduced(output->role) ? RMS_SHAPE(width)
                                    : RMS_SHAPE(difference->count / width, width);
}

/* --- The details --- */

static void print_side(const compared_output *output, int side) {
    const rms_difference *error = &output->figures->from_reference[side];
    const int64_t out_of_bounds = output->figures->out_of_bounds[side];
    printf("  %-10s ", escaped(output->results->labels[side]).text);
    if (out_of_bounds == 0) {
        printf("within bounds, up to %.3g scaled ulp from float64", output->scaled_ulp[side]);
    } else {
        printf("%" PRId64 " OUT OF BOUNDS, %.3g ulp from float64 at %s", out_of_bounds,
               error->max_ulp, SHAPE_TEXT(worst_coordinates(error, shape_for(output, error))));
    }
    printf(", bias %+.3f\n", printable_bias(error));
}

static void print_section(const check_results *results, const check_section *section) {
    const rms_check_report *report = &section->report;
    printf("== %s: %" PRId32 " cases", section->title, report->cases);
    if (report->unsupported) printf(", and %" PRId32 " unsupported", report->unsupported);
    if (report->refused) printf(" (%" PRId32 " declared, but refused)", report->refused);
    putchar('\n');

    compared_output outputs[RMS_ROLES];
    const int count = list_outputs(results, section, outputs);
    for (int i = 0; i < count; i++) {
        const rms_difference *between = &outputs[i].figures->between;
        print_difference(role_name(outputs[i].role), between, shape_for(&outputs[i], between));
        for (int side = 0; side < 2; side++) print_side(&outputs[i], side);
    }
    putchar('\n');
}

/* --- The table, with a row for each output --- */

static void print_titles_of_sections(const check_results *results) {
    for (int i = 0; i < results->section_count; i++) {
        const char *separator = i + 1 < results->section_count ? ", " : " and ";
        printf("%s%s", i > 0 ? separator : "", results->sections[i].title);
    }
}

static void print_what_ran(const check_results *results) {
    int cases = 0, unsupported = 0, refused = 0;
    for (int i = 0; i < results->section_count; i++) {
        cases += results->sections[i].report.cases;
        unsupported += results->sections[i].report.unsupported;
        refused += results->sections[i].report.refused;
    }
    printf("%s against %s, on ", escaped(results->labels[0]).text,
           escaped(results->labels[1]).text);
    if (results->x) {
        printf("%s", escaped(results->x).text);
    } else {
        printf("%d built-in cases in ", cases);
        print_titles_of_sections(results);
    }
    putchar('\n');
    if (unsupported > refused)
        printf("cases left out, for a feature that one of them lacks: %d\n", unsupported - refused);
    if (refused) printf("cases that one of them declares, but refused: %d\n", refused);
    if (results->sections[0].report.forward_only)
        puts("backward did not run, as one of them is forward-only");
}

enum { TABLE_COLUMNS = 4, TABLE_ROWS = 1 + RMS_CHECK_OUTPUTS, CELL_BYTES = 256 };
enum { OUTPUT_COLUMN, BITS_COLUMN, FIRST_SIDE_COLUMN };

typedef struct table_row {
    char cells[TABLE_COLUMNS][CELL_BYTES];
} table_row;

RMS_PRINTF(2) static void append_to_cell(char cell[CELL_BYTES], const char *format, ...) {
    const size_t used = strlen(cell);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cell + used, CELL_BYTES - used, format, arguments);
    va_end(arguments);
}

/* A share that would round to 0% is given as a count, so that it cannot pass for none. */
static void describe_bits(const output_total *total, char cell[CELL_BYTES]) {
    if (total->unequal == 0) {
        append_to_cell(cell, "equal");
    } else if (total->unequal * 100 < total->count) {
        append_to_cell(cell, "%" PRId64 " of %" PRId64 " differ", total->unequal, total->count);
    } else {
        append_to_cell(cell, "%" PRId64 "%% differ", total->unequal * 100 / total->count);
    }
}

static void describe_side(const check_results *results, int output, int side,
                          char cell[CELL_BYTES]) {
    const output_total total = total_of_output(results, output);
    append_to_cell(cell, total.scaled_ulp[side] < 1e4 ? "%.1f ulp" : "%.2g ulp",
                   total.scaled_ulp[side]);
    if (total.out_of_bounds[side] == 0) return;
    append_to_cell(cell, ", WRONG in %" PRId64 " of %" PRId64, total.out_of_bounds[side],
                   total.count);
    if (results->x) return;
    const char *separator = " (";
    for (int i = 0; i < results->section_count; i++) {
        if (results->sections[i].report.outputs[output].out_of_bounds[side] == 0) continue;
        append_to_cell(cell, "%s%s", separator, results->sections[i].title);
        separator = ", ";
    }
    append_to_cell(cell, ")");
}

/* Returns the number of rows, of which the first is the heading. */
static int fill_table(const check_results *results, table_row rows[TABLE_ROWS]) {
    rows[0] = (table_row){{"output", "bits"}};
    for (int side = 0; side < 2; side++)
        append_to_cell(rows[0].cells[FIRST_SIDE_COLUMN + side], "error of %s",
                       results->labels[side]);
    int count = 1;
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
        const output_total total = total_of_output(results, k);
        if (total.count == 0) continue;
        table_row *row = &rows[count++];
        *row = (table_row){0};
        append_to_cell(row->cells[OUTPUT_COLUMN], "%s", role_name(total.role));
        describe_bits(&total, row->cells[BITS_COLUMN]);
        for (int side = 0; side < 2; side++)
            describe_side(results, k, side, row->cells[FIRST_SIDE_COLUMN + side]);
    }
    return count;
}

static void print_table(const table_row *rows, int count) {
    enum { GAP = 3 };
    int widths[TABLE_COLUMNS] = {0};
    for (int row = 0; row < count; row++) {
        for (int column = 0; column < TABLE_COLUMNS; column++) {
            const int width = width_in_columns(escaped(rows[row].cells[column]).text);
            if (width > widths[column]) widths[column] = width;
        }
    }
    for (int row = 0; row < count; row++) {
        int padding = 2;
        for (int column = 0; column < TABLE_COLUMNS; column++) {
            const escaped_text cell = escaped(rows[row].cells[column]);
            printf("%*s%s", padding, "", cell.text);
            padding = widths[column] - width_in_columns(cell.text) + GAP;
        }
        putchar('\n');
    }
}

void print_check_report(const check_results *results, bool with_details) {
    for (int i = 0; with_details && i < results->section_count; i++)
        print_section(results, &results->sections[i]);
    print_what_ran(results);
    putchar('\n');
    table_row rows[TABLE_ROWS];
    print_table(rows, fill_table(results, rows));
    printf("\nEach error is the largest against float64, in ulp at the scale of its row.\n");
    if (!with_details && !check_passed(results)) puts("Add --details to see where they differ.");
    puts(escaped(verdict_of_check(results).text).text);
}

/* --- As a picture --- */

static picture_panel panel_of(const check_results *results, const output_total *total,
                              const rms_error_map *map) {
    picture_panel panel = {.title = role_name(total->role), .map = map};
    _Static_assert(sizeof panel.note == CELL_BYTES, "a note is written as a cell is");
    for (int side = 0; side < 2; side++) {
        if (total->out_of_bounds[side] == 0) continue;
        append_to_cell(panel.note, "%s%s is wrong in %" PRId64 " of %" PRId64 " elements",
                       panel.failed ? "; " : "", results->labels[side], total->out_of_bounds[side],
                       total->count);
        panel.failed = true;
    }
    if (panel.failed) return panel;
    const rms_check_report *report = &results->sections[0].report;
    panel.failed = report->same_bits_promised && total->unequal > 0 && !report->passed &&
                   !report->inconclusive;
    append_to_cell(panel.note, "both are within bounds, with %s bits",
                   total->unequal ? "different" : "equal");
    return panel;
}

rms_status write_check_picture(const char *path, const check_results *results,
                               const rms_error_map *maps) {
    picture_panel panels[RMS_CHECK_OUTPUTS];
    int count = 0;
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
        const output_total total = total_of_output(results, k);
        if (total.count > 0) panels[count++] = panel_of(results, &total, &maps[total.role]);
    }
    const check_verdict verdict = verdict_of_check(results);
    const picture_heading heading = {.command = "check",
                                     .input = results->x,
                                     .sides = {results->labels[0], results->labels[1]},
                                     .verdict = verdict.text,
                                     .exit_status = check_exit_status(results),
                                     .unit = "ulp at the scale of its row"};
    return write_picture(path, &heading, panels, count);
}

/* --- As JSON --- */

static json_t *side_json(const compared_output *output, int side) {
    const rms_difference *error = &output->figures->from_reference[side];
    json_t *json = json_object();
    add_to_object(&json, "out_of_bounds", json_integer(output->figures->out_of_bounds[side]));
    add_to_object(&json, "scaled_ulp", number_json(output->scaled_ulp[side]));
    add_to_object(&json, "from_reference", difference_json(error, shape_for(output, error)));
    return json;
}

static json_t *output_json(const compared_output *output) {
    const rms_difference *between = &output->figures->between;
    json_t *json = json_object();
    add_to_object(&json, "between", difference_json(between, shape_for(output, between)));
    add_to_object(&json, "sides", json_pack("[oo]", side_json(output, 0), side_json(output, 1)));
    return json;
}

static json_t *section_json(const check_results *results, const check_section *section) {
    compared_output outputs[RMS_ROLES];
    const int count = list_outputs(results, section, outputs);
    json_t *by_name = json_object();
    for (int i = 0; i < count; i++)
        add_to_object(&by_name, role_name(outputs[i].role), output_json(&outputs[i]));

    json_t *json = json_object();
    add_to_object(&json, "inputs", text_json(section->title));
    add_to_object(&json, "passed", json_boolean(section->report.passed));
    add_to_object(&json, "cases", json_integer(section->report.cases));
    add_to_object(&json, "unsupported", json_integer(section->report.unsupported));
    add_to_object(&json, "refused", json_integer(section->report.refused));
    add_to_object(&json, "outputs", by_name);
    return json;
}

json_t *check_report_json(const check_results *results) {
    json_t *devices = json_array(), *wrong = json_array(), *sections = json_array();
    for (int side = 0; side < 2; side++) {
        add_to_array(&devices, text_json(results->device_names[side]));
        add_to_array(&wrong, json_boolean(is_side_wrong(results, side)));
    }
    for (int i = 0; i < results->section_count; i++)
        add_to_array(&sections, section_json(results, &results->sections[i]));

    const char *doubt = check_doubt(results);
    const rms_check_report *any = &results->sections[0].report;
    json_t *json = json_object();
    add_to_object(&json, "devices", devices);
    add_to_object(&json, "passed", json_boolean(check_passed(results)));
    add_to_object(&json, "inconclusive", json_boolean(doubt != NULL));
    add_to_object(&json, "doubt", text_json(doubt ? doubt : ""));
    add_to_object(&json, "same_bits_promised", json_boolean(any->same_bits_promised));
    add_to_object(&json, "forward_only", json_boolean(any->forward_only));
    add_to_object(&json, "wrong", wrong);
    add_to_object(&json, "sections", sections);
    return json;
}
