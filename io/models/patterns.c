/* The patterns in which the table names tensors. */
#include <ctype.h>
#include <string.h>

#include "table.h"

static bool separates(char letter) { return letter == ',' || letter == '|'; }

/* From the bracket or separator before an option to the one after it. */
static const char *past_option(const char *pattern) {
    for (int depth = 0;;) {
        const char letter = *++pattern;
        if (letter == '{' || letter == '(') depth++;
        if (letter == '}' || letter == ')') depth--;
        if (depth < 0 || (depth == 0 && separates(letter))) return pattern;
    }
}

bool pattern_matches(const char *pattern, const char *text, const char *end, const char **choice) {
    for (; *pattern && !strchr("{(", *pattern); pattern++) {
        while (separates(*pattern)) pattern = past_option(pattern);
        if (strchr("})", *pattern)) continue;
        const char *const start = text;
        if (*pattern == '#') {
            while (text < end && isdigit((unsigned char)*text)) text++;
        } else if (text < end && *text == *pattern) {
            text++;
        }
        if (text == start) return false;
    }
    if (!*pattern) return text == end;

    const char *option = pattern;
    while (!pattern_matches(option + 1, text, end, choice)) {
        option = past_option(option);
        if (!separates(*option)) return false;
    }
    if (*pattern == '{' && !*choice) *choice = option;
    return true;
}
