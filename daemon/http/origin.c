#include "daemon/http/origin.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { NAME_BYTES = 256 };

/* Without scheme, port, brackets or a final dot. One that is too long becomes one that fails. */
static const char *name_in(const char *text, char name[NAME_BYTES])
{
    const char *scheme_end = strstr(text, "://");
    text = scheme_end ? scheme_end + strlen("://") : text;
    bool is_bracketed = text[0] == '[';
    size_t length = strcspn(text + is_bracketed, is_bracketed ? "]" : ":/ \t");
    if (length >= NAME_BYTES)
        return "(too long).invalid";
    length -= length > 1 && text[is_bracketed + length - 1] == '.';
    memcpy(name, text + is_bracketed, length);
    name[length] = '\0';
    return name;
}

static bool is_allowed(const struct settings *settings, const char *name)
{
    char allowed[NAME_BYTES];
    for (size_t i = 0; i < settings->allowed_hosts.count; i++)
        if (strcasecmp(name, name_in(settings->allowed_hosts.items[i], allowed)) == 0)
            return true;
    return false;
}

/* Whether no stranger's DNS server decides where the name leads. */
static bool is_beyond_dns(const char *name)
{
    struct in6_addr address;
    const char *last_dot = strrchr(name, '.');
    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1 ||
           strcasecmp(last_dot ? last_dot + 1 : name, "localhost") == 0;
}

/* Whether only this machine or its network can say where the name leads. */
static bool is_private(const char *name, const char *host)
{
    static const char *const endings[] = {".home.arpa", ".internal", ".local", ".localdomain"};
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (length > strlen(endings[i]) &&
            strcasecmp(name + length - strlen(endings[i]), endings[i]) == 0)
            return true;
    char own[NAME_BYTES];
    return !strchr(host, '.') || (gethostname(own, sizeof own) == 0 && strcasecmp(name, own) == 0);
}

static bool check_host(const struct exchange *exchange, const char *host, bool has_origin,
                       struct error *err)
{
    const struct venue *venue = exchange->venue;
    bool is_exposed = exchange->is_on_metrics_port ? venue->door->is_metrics_port_exposed
                                                   : venue->door->is_http_exposed;
    /* A page has no key. And a network knows us by names that we cannot guess, so there we look
     * only at what says that it comes from a page, as all of a page's POSTs do. */
    if (!host || access_has_keys(venue->door->access) || (!has_origin && is_exposed))
        return true;
    const struct settings *settings = venue->settings;
    char room[NAME_BYTES];
    const char *name = name_in(host, room);
    if (is_beyond_dns(name) || (!has_origin && is_private(name, host)) ||
        is_allowed(settings, name) || is_allowed(settings, "*") ||
        strcasecmp(name, settings->http_address) == 0)
        return true;
    return error_set(err, ERROR_FORBIDDEN,
                     "the request is for the host '%s', which may be a web page's trick; if that "
                     "is this server's name, or its proxy's, give it to --allow-host",
                     name);
}

static bool check_origin(const struct settings *settings, const char *origin, const char *host,
                         struct error *err)
{
    char name[NAME_BYTES];
    const char *scheme_end = strstr(origin, "://");
    if (scheme_end && ((host && strcasecmp(scheme_end + strlen("://"), host) == 0) ||
                       (!strchr(origin, '*') && is_allowed(settings, name_in(origin, name)))))
        return true;
    return error_set(err, ERROR_FORBIDDEN,
                     "a web page at '%.200s' may not use this server, unless --allow-host names it",
                     origin);
}

/* Browsers send no Origin for an image or a script. A link that the user follows may pass. */
static bool check_site(const struct exchange *exchange, const char *method, struct error *err)
{
    const char *site = exchange_header(exchange, "Sec-Fetch-Site");
    if (!site || strcmp(site, "same-origin") == 0 || strcmp(site, "none") == 0)
        return true;
    const char *destination = exchange_header(exchange, "Sec-Fetch-Dest");
    return (strcmp(method, "GET") == 0 && destination && strcmp(destination, "document") == 0) ||
           error_set(err, ERROR_FORBIDDEN, "a web page of another site may not use this server");
}

bool origin_check(const struct exchange *exchange, const char *method, struct error *err)
{
    const char *host = exchange_header(exchange, MHD_HTTP_HEADER_HOST);
    const char *origin = exchange_header(exchange, MHD_HTTP_HEADER_ORIGIN);
    return check_host(exchange, host, origin, err) &&
           (origin ? check_origin(exchange->venue->settings, origin, host, err)
                   : check_site(exchange, method, err));
}
