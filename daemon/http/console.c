#include "daemon/http/console.h"

#include <string.h>

extern const char embedded_index_html[], embedded_style_css[], embedded_charts_js[],
    embedded_curl_js[], embedded_main_js[], embedded_models_js[], embedded_page_js[],
    embedded_photo_js[];

#define SCRIPT "text/javascript; charset=utf-8"

static const struct {
    const char *name, *text, *content_type;
} files[] = {
    {"style.css", embedded_style_css, "text/css; charset=utf-8"},
    {"charts.js", embedded_charts_js, SCRIPT},
    {"curl.js", embedded_curl_js, SCRIPT},
    {"main.js", embedded_main_js, SCRIPT},
    {"models.js", embedded_models_js, SCRIPT},
    {"page.js", embedded_page_js, SCRIPT},
    {"photo.js", embedded_photo_js, SCRIPT},
};

/* The browser then refuses to fetch from elsewhere, to be framed, and to read text as markup. */
static const char policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

static void answer(struct exchange *exchange, const char *text, const char *content_type)
{
    exchange_answer_pieces(exchange, &(struct MHD_IoVec){text, strlen(text)}, 1, content_type);
    exchange_add_header(exchange, "Content-Security-Policy", policy);
    exchange_add_header(exchange, "X-Content-Type-Options", "nosniff");
    exchange_add_header(exchange, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
}

void console_page(struct exchange *exchange)
{
    answer(exchange, embedded_index_html, "text/html; charset=utf-8");
}

void console_file(struct exchange *exchange)
{
    const char *name = MOVE(exchange->model);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (strcmp(name, files[i].name) == 0) {
            answer(exchange, files[i].text, files[i].content_type);
            return;
        }
    struct error err;
    error_record(&err, ERROR_NOT_FOUND, "the console has no such file; it is at /ui");
    exchange_fail(exchange, &err);
}
