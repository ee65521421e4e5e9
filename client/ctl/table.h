/* client/ctl/table.h: text in aligned columns. Start from {.n_columns = N}. */
#pragma once
#include "base/buffer.h"

enum { TABLE_MAX_COLUMNS = 10 };

struct table {
    size_t n_columns;
    unsigned right_aligned; /* a bit for each column */

    struct buffer cells; /* each ends in a NUL */
    size_t n_cells, widths[TABLE_MAX_COLUMNS];
};

void table_clear(struct table *table);
/* Adds the next cell, row by row. */
PRINTF_LIKE(2) void table_add(struct table *table, const char *format, ...);
/* Adds a cell for each of the comma-separated titles. */
void table_add_titles(struct table *table, const char *titles);
/* Fails for lack of memory. */
bool table_print(const struct table *table);

/* Names come from files and from the server, so they must not steer the terminal. */
void mask_control_characters(char *text);
/* Counts the characters of UTF-8. */
size_t text_width(const char *text);
