#include "daemon/settings/config_file.h"

#include <string.h>

/* Text pasted from a web page has no-break spaces. */
static char *skip_blanks(char *text)
{
    while (*text == ' ' || *text == '\t' || (text[0] == '\xc2' && text[1] == '\xa0'))
        text += *text == '\xc2' ? 2 : 1;
    return text;
}

static bool is_end(const char *text)
{
    return !*text || *text == '#';
}

static bool cut_quoted(char *quote, const char **value, struct error *err)
{
    char *end = strchr(quote + 1, *quote);
    if (!end || !is_end(skip_blanks(end + 1)))
        return error_set(err, ERROR_INVALID,
                         "a value that starts with %c must end with one, and only a comment may "
                         "follow",
                         *quote);
    *end = '\0';
    *value = quote + 1;
    return true;
}

/* A "#" within a word is part of it. */
static const char *cut_plain(char *start)
{
    char *end = start;
    while (*end) {
        char *next = skip_blanks(end);
        if (next != end && is_end(next))
            break;
        end = next != end ? next : end + 1;
    }
    *end = '\0';
    return start;
}

static bool split(char *line, struct config_cursor *cursor, struct error *err)
{
    char *name_end = line + strcspn(line, " \t\xc2=:#"), *after = skip_blanks(name_end);
    bool has_value = *after == '=';
    if (name_end == line || *line == '[' || *line == '{' || (!has_value && !is_end(after)))
        return error_set(err, ERROR_INVALID,
                         "expected 'name = value', or '#' before a comment, not '%.60s'", line);
    char *value = skip_blanks(after + has_value);
    *name_end = '\0';
    cursor->name = line;
    cursor->value = NULL;
    if (!has_value || is_end(value)) {
        cursor->value = has_value ? "" : NULL;
        return true;
    }
    if (*value == '"' || *value == '\'')
        return cut_quoted(value, &cursor->value, err);
    cursor->value = cut_plain(value);
    return true;
}

bool config_file_next(struct config_cursor *cursor, struct error *err)
{
    cursor->name = NULL;
    while (cursor->rest) {
        char *line = skip_blanks(strsep(&cursor->rest, "\n"));
        cursor->line++;
        if (!is_end(line))
            return split(line, cursor, err);
    }
    return true;
}
