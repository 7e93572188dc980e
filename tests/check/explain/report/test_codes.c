/* The codes of an explanation, and the page that documents them. */
#include "check/explain/report/codes.h"

#include <stdio.h>

#include "check/explain/causes/table.h"
#include "suite.h"

enum { MOST_CODES = MOST_CAUSES + OUTCOMES, LONGEST_CODE = 63 };

typedef struct code_list {
    int count;
    char codes[MOST_CODES][LONGEST_CODE + 1];
} code_list;

static bool is_listed(const code_list *list, const char *code) {
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->codes[i], code) == 0) return true;
    return false;
}

static void add_to_list(code_list *list, const char *code) {
    REQUIRE(list->count < MOST_CODES);
    (void)snprintf(list->codes[list->count++], sizeof *list->codes, "%s", code);
}

/* Reads the first column of each table whose first heading is "code". */
static void read_documented_codes(code_list *list) {
    FILE *page = fopen(EXPLAIN_PAGE, "r");
    REQUIRE(page);
    bool in_table = false;
    char line[1024], code[LONGEST_CODE + 1];
    while (fgets(line, sizeof line, page)) {
        if (strncmp(line, "| code |", strlen("| code |")) == 0) in_table = true;
        if (line[0] != '|') in_table = false;
        if (in_table && sscanf(line, "| `%63[^`]` |", code) == 1) add_to_list(list, code);
    }
    (void)fclose(page);
}

TEST(the_page_lists_exactly_the_codes_that_exist) {
    static code_list documented, existing;
    read_documented_codes(&documented);
    const cause_table *table = all_causes();
    for (int i = 0; i < table->count; i++) {
        const char *code = table->in_report_order[i]->code;
        if (!code) continue;
        CHECK_THAT(!is_listed(&existing, code), "two causes have the code %s", code);
        add_to_list(&existing, code);
    }
    /* A common factor is both an entry of the table and a description of damage. */
    for (int i = 0; i < OUTCOMES; i++)
        if (i != OUTCOME_COMMON_FACTOR) add_to_list(&existing, outcome_codes[i]);
    CHECK(is_listed(&existing, outcome_codes[OUTCOME_COMMON_FACTOR]));

    for (int i = 0; i < existing.count; i++)
        CHECK_THAT(is_listed(&documented, existing.codes[i]), "the page lacks %s",
                   existing.codes[i]);
    for (int i = 0; i < documented.count; i++)
        CHECK_THAT(is_listed(&existing, documented.codes[i]), "nothing has the code %s",
                   documented.codes[i]);
    CHECK(documented.count == existing.count);
}

TEST(codes_keep_their_order_without_repeats_and_stop_when_full) {
    rms_explanation explanation = {0};
    const cause_entry *const *causes = all_causes()->in_report_order;
    add_outcome(&explanation, OUTCOME_AMBIGUOUS);
    add_code(&explanation, "eps");
    add_outcome(&explanation, OUTCOME_AMBIGUOUS);
    REQUIRE(explanation.code_count == 2);
    CHECK(strcmp(explanation.codes[0], "ambiguous") == 0 &&
          strcmp(explanation.codes[1], "eps") == 0);

    for (int i = 0; i < all_causes()->count; i++)
        if (causes[i]->code) add_code(&explanation, causes[i]->code);
    CHECK(explanation.code_count == RMS_MAX_CAUSE_CODES);
}
