#include "client/ctl/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void table_clear(struct table *table)
{
    buffer_clear(&table->cells);
}

void mask_control_characters(char *text)
{
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) /* Latin-1's, in UTF-8 */
            at[0] = at[1] = '?';
        else if (*at < ' ' || *at == 0x7f)
            *at = '?';
    }
}

size_t text_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

void table_add(struct table *table, const char *format, ...)
{
    char cell[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cell, sizeof cell, format, arguments);
    va_end(arguments);
    mask_control_characters(cell);

    size_t *width = &table->widths[table->n_cells++ % table->n_columns];
    *width = MAX(*width, text_width(cell));
    buffer_append(&table->cells, cell, strlen(cell) + 1);
}

void table_add_titles(struct table *table, const char *titles)
{
    while (*titles) {
        size_t length = strcspn(titles, ",");
        table_add(table, "%.*s", (int)length, titles);
        titles += length + (titles[length] == ',');
    }
}

bool table_print(const struct table *table)
{
    if (table->cells.failed)
        return false;
    const char *cell = table->cells.data;
    size_t owed = 0; /* spaces wait for text, so that no line ends in them */
    for (size_t i = 0; i < table->n_cells; i++, cell += strlen(cell) + 1) {
        size_t column = i % table->n_columns, spare = table->widths[column] - text_width(cell);
        size_t before = table->right_aligned >> column & 1 ? spare : 0;
        owed += before;
        if (*cell) {
            printf("%*s%s", (int)owed, "", cell);
            owed = 0;
        }
        owed += spare - before + 2;
        if (column + 1 == table->n_columns) {
            putchar('\n');
            owed = 0;
        }
    }
    return true;
}
