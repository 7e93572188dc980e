#include "check/explain/causes/table.h"

#include <pthread.h>
#include <stdlib.h>

#include "check/explain/causes/entries/entries.h"
#include "check/explain/causes/options.h"
#include "check/length.h"

static const cause_list *const lists[] = {&operand_causes, &structure_causes, &gradient_causes,
                                          &scaling_causes, &statistic_causes};

static cause_table table;

static bool has_entry(int option) {
    for (int list = 0; list < LENGTH(lists); list++) {
        for (int i = 0; i < lists[list]->count; i++) {
            const cause_entry *entry = &lists[list]->entries[i];
            if (entry->kind == CAUSE_OPTION && entry->option == option) return true;
        }
    }
    return false;
}

/* The tests hold that all entries fit. */
static void add_to_table(cause_entry entry) {
    if (table.count == MOST_CAUSES) return;
    cause_entry *added = &table.in_search_order[table.count];
    *added = entry.kind == CAUSE_OPTION ? with_option_defaults(entry) : entry;
    table.in_report_order[table.count++] = added;
}

static int compare_fields(const void *first, const void *second) {
    const cause_entry *const *a = first, *const *b = second;
    return (int)(*a)->field.offset - (int)(*b)->field.offset;
}

static void add_list(const cause_list *list) {
    for (int i = 0; i < list->count; i++) {
        if (list->entries[i].option != OTHER_OPTIONS) {
            add_to_table(list->entries[i]);
            continue;
        }
        EACH_OPTION (option) {
            if (can_be_cause(option) && !has_entry(option))
                add_to_table((cause_entry){.kind = CAUSE_OPTION, .option = option});
        }
    }
}

static void build_table(void) {
    for (int list = 0; list < LENGTH(lists); list++) add_list(lists[list]);
    qsort(table.in_report_order, (size_t)table.count, sizeof(const cause_entry *), compare_fields);
}

const cause_table *all_causes(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_table);
    return &table;
}

/* --- Comparing theories --- */

bool is_same_theory(const norm_theory *a, const norm_theory *b) {
    const cause_table *causes = all_causes();
    for (int i = 0; i < causes->count; i++)
        if (differ_in(&causes->in_search_order[i], a, b)) return false;
    return true;
}

bool has_cause_of_kind(const explain_problem *problem, const norm_theory *theory, cause_kind kind) {
    const cause_table *causes = all_causes();
    for (int i = 0; i < causes->count; i++) {
        const cause_entry *cause = &causes->in_search_order[i];
        if (cause->kind == kind && differ_in(cause, theory, &problem->stated)) return true;
    }
    return false;
}

bool is_right_theory(const explain_problem *problem, const norm_theory *theory) {
    return !has_cause_of_kind(problem, theory, CAUSE_FAULT) &&
           !has_cause_of_kind(problem, theory, CAUSE_OPTION) &&
           !has_cause_of_kind(problem, theory, CAUSE_DTYPE);
}
