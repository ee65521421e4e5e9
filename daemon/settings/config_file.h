/* daemon/settings/config_file.h: the syntax of the config file: lines of "name = value", and
 * comments. */
#pragma once
#include "base/error.h"

/* Start from {.rest}, the file's text, which gets cut up. */
struct config_cursor {
    char *rest;
    int line;
    const char *name;  /* NULL at the end of the text */
    const char *value; /* NULL if the name stands alone */
};

/* Moves to the next line that sets something. */
bool config_file_next(struct config_cursor *cursor, struct error *err);
