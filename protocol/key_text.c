#include "protocol/key_text.h"

#include <string.h>
#include <strings.h>

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static char *next_word(char **rest)
{
    char *word = strtok_r(NULL, " \t", rest);
    return word && word[0] != '#' ? word : NULL;
}

static bool check_key(const char *key, struct error *err)
{
    size_t length = strlen(key);
    for (size_t i = 0; i < length; i++)
        if (key[i] <= ' ' || key[i] > '~' || strchr("\"',;", key[i]))
            return error_set(err, ERROR_INVALID,
                             "character %zu cannot be part of a key, which is plain ASCII without "
                             "quotes, commas or semicolons",
                             i + 1);
    if (length < KEY_LEAST_BYTES || length > KEY_MOST_BYTES)
        return error_set(err, ERROR_INVALID,
                         "a line must begin with a key of %d to %d characters, not %zu; make one "
                         "with: openssl rand -hex 32",
                         KEY_LEAST_BYTES, KEY_MOST_BYTES, length);
    return true;
}

static bool parse_line(char *text, struct key_line *line, struct error *err)
{
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK); /* on any line, as files get joined */
    line->key = next_word(&text);
    if (!line->key)
        return true;
    const char *right = next_word(&text);
    line->manages = right;
    if (!check_key(line->key, err))
        return false;
    if (right && (strcasecmp(right, "manage") != 0 || next_word(&text)))
        return error_set(err, ERROR_INVALID,
                         "only the word manage may follow a key; begin a comment with #");
    return true;
}

bool key_reader_next(struct key_reader *reader, struct key_line *line, struct error *err)
{
    *line = (struct key_line){0};
    while (reader->size && !line->key) {
        char *text = reader->rest;
        size_t length = strcspn(text, "\r\n");
        reader->line_number++;
        if (reader->line_number == 1 && strlen(text) < reader->size)
            return error_set(err, ERROR_INVALID, "this is not plain text; save it as UTF-8");
        size_t taken = length + (text[length] != '\0') + (strncmp(text + length, "\r\n", 2) == 0);
        reader->rest += taken;
        reader->size -= taken;
        text[length] = '\0';
        if (!parse_line(text, line, err))
            return false;
    }
    return true;
}
