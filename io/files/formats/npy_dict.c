#include "io/files/formats/npy_dict.h"

#include <ctype.h>
#include <string.h>

#include "common/status.h"
#include "io/support/text.h"

/* A recursive-descent parser. Each `consume` function moves past its item and returns true, or else
 * returns false with `next` at the place where the text goes wrong. */
typedef struct dict_parser {
    const char *next;
    npy_dict *dict;
    bool has_descr, has_fortran_order, has_shape;
} dict_parser;

static void skip_space(dict_parser *parser) { parser->next += strspn(parser->next, " \t\r\n"); }

static bool consume(dict_parser *parser, const char *token) {
    skip_space(parser);
    if (!starts_with(parser->next, token)) return false;
    parser->next += strlen(token);
    return true;
}

/* The last item of a tuple or a dict needs no comma. */
static bool consume_separator(dict_parser *parser, char closing_bracket) {
    return consume(parser, ",") || *parser->next == closing_bracket;
}

static bool consume_string(dict_parser *parser, char string[NPY_STRING_BYTES]) {
    if (!consume(parser, "'") && !consume(parser, "\"")) return false;
    const char quote = parser->next[-1];
    const char *end = strchr(parser->next, quote);
    if (!end || end - parser->next >= NPY_STRING_BYTES) return false;
    const size_t length = (size_t)(end - parser->next);
    memcpy(string, parser->next, length);
    string[length] = '\0';
    parser->next = end + 1;
    return true;
}

static bool consume_boolean(dict_parser *parser, bool *value) {
    *value = consume(parser, "True");
    return *value || consume(parser, "False");
}

static bool consume_size(dict_parser *parser, int64_t *size) {
    if (!isdigit((unsigned char)*parser->next)) return false;
    for (*size = 0; isdigit((unsigned char)*parser->next); parser->next++) {
        if (__builtin_mul_overflow(*size, 10, size)) return false;
        if (__builtin_add_overflow(*size, *parser->next - '0', size)) return false;
    }
    consume(parser, "L"); /* Python 2 wrote this after a long integer */
    return true;
}

static bool consume_shape(dict_parser *parser) {
    npy_dict *dict = parser->dict;
    if (!consume(parser, "(")) return false;
    while (!consume(parser, ")")) {
        int64_t size;
        if (!consume_size(parser, &size) || !consume_separator(parser, ')')) return false;
        if (dict->rank < RMS_MAX_RANK) dict->dims[dict->rank] = size;
        dict->rank++;
    }
    return true;
}

/* Notes that a key was seen, and returns false if it was seen before. */
static bool is_first_use(bool *has_key) {
    if (*has_key) return false;
    *has_key = true;
    return true;
}

static bool consume_member(dict_parser *parser) {
    char key[NPY_STRING_BYTES];
    if (!consume_string(parser, key) || !consume(parser, ":")) return false;
    if (strcmp(key, "descr") == 0)
        return consume_string(parser, parser->dict->descr) && is_first_use(&parser->has_descr);
    if (strcmp(key, "fortran_order") == 0)
        return consume_boolean(parser, &parser->dict->fortran_order) &&
               is_first_use(&parser->has_fortran_order);
    if (strcmp(key, "shape") == 0) return consume_shape(parser) && is_first_use(&parser->has_shape);
    return false;
}

static bool consume_whole_text(dict_parser *parser) {
    if (!consume(parser, "{")) return false;
    while (!consume(parser, "}")) {
        if (!consume_member(parser) || !consume_separator(parser, '}')) return false;
    }
    skip_space(parser);
    const bool has_all_keys = parser->has_descr && parser->has_fortran_order && parser->has_shape;
    return has_all_keys && *parser->next == '\0';
}

rms_status npy_parse_dict(const char *text, npy_dict *dict) {
    *dict = (npy_dict){0};
    dict_parser parser = {.next = text, .dict = dict};
    if (consume_whole_text(&parser)) return RMS_OK;

    /* The descr of a structured array is a list of tuples, one for each field. */
    if (starts_with(parser.next, "[("))
        return FAIL(RMS_ERROR_UNSUPPORTED, "it is a structured array; save one field");
    return FAIL(RMS_ERROR_FORMAT,
                "its header is not a dict of descr, fortran_order and shape: it goes wrong at "
                "character %td of %.80s",
                parser.next - text + 1, text);
}
