#include "daemon/http/routes.h"

#include <string.h>

#include "daemon/http/console.h"
#include "daemon/http/content_coding.h"
#include "daemon/http/control.h"
#include "daemon/http/infer.h"
#include "daemon/http/infer_stream.h"
#include "daemon/http/inference.h"
#include "daemon/http/origin.h"
#include "daemon/http/photos.h"
#include "daemon/http/shared_memory.h"
#include "daemon/http/status.h"
#include "daemon/http/v1.h"

enum { MAX_SEGMENTS = 8 };
enum { SMALL_BODY_BYTES = 64 << 10 }; /* jansson's tree can be 80 times the size of its text */

/* In a pattern, NAME is a model's name, and MODEL is that with an optional /versions/N. REGION is
 * the name of a region of shared memory. */
static const struct route {
    const char *method;
    const char *pattern[MAX_SEGMENTS];
    void (*handle)(struct exchange *exchange);
    void (*admit)(struct exchange *exchange); /* else a small body is expected */
    bool is_open; /* to all, with no key: it tells at most whether we are up */
    bool manages;
} routes[] = {
    {"POST", {"v2", "models", "MODEL", "infer"}, .handle = infer_handle, .admit = inference_admit},
    {"POST",
     {"v2", "models", "MODEL", "infer_stream"},
     infer_stream_handle,
     .admit = inference_admit},
    {"POST", {"v2", "models", "MODEL", "classify"}, photos_handle, .admit = photos_admit_classify},
    {"POST", {"v2", "models", "MODEL", "detect"}, photos_handle, .admit = photos_admit_detect},
    {"GET", {"v2", "health", "live"}, .handle = status_live, .is_open = true},
    {"GET", {"v2", "health", "ready"}, .handle = status_ready, .is_open = true},
    {"GET", {"metrics"}, .handle = status_metrics},
    {"GET", {"ui"}, .handle = console_page, .is_open = true},
    {"GET", {"ui", "NAME"}, .handle = console_file, .is_open = true},
    {"GET", {"openapi.json"}, .handle = status_openapi},
    {"GET", {"v2"}, .handle = status_server},
    {"GET", {"v2", "models"}, .handle = status_models},
    {"GET", {"v2", "models", "stats"}, .handle = status_all_stats},
    {"GET", {"v2", "models", "MODEL"}, .handle = status_model},
    {"GET", {"v2", "models", "MODEL", "config"}, .handle = status_model_config},
    {"GET", {"v2", "models", "MODEL", "ready"}, .handle = status_model_ready},
    {"GET", {"v2", "models", "MODEL", "stats"}, .handle = status_model_stats},
    {"POST", {"v2", "repository", "index"}, .handle = control_index},
    {"POST",
     {"v2", "repository", "models", "NAME", "load"},
     .handle = control_load,
     .manages = true},
    {"POST",
     {"v2", "repository", "models", "NAME", "unload"},
     .handle = control_unload,
     .manages = true},
    {"GET", {"v2", "systemsharedmemory", "status"}, .handle = shared_memory_status},
    {"GET",
     {"v2", "systemsharedmemory", "region", "REGION", "status"},
     .handle = shared_memory_status},
    {"POST",
     {"v2", "systemsharedmemory", "region", "REGION", "register"},
     .handle = shared_memory_register,
     .manages = true},
    {"POST",
     {"v2", "systemsharedmemory", "unregister"},
     .handle = shared_memory_unregister,
     .manages = true},
    {"POST",
     {"v2", "systemsharedmemory", "region", "REGION", "unregister"},
     .handle = shared_memory_unregister,
     .manages = true},
    {"GET", {"v2", "cudasharedmemory", "status"}, .handle = shared_memory_cuda_status},
    {"GET",
     {"v2", "cudasharedmemory", "region", "REGION", "status"},
     .handle = shared_memory_cuda_status},
    {"POST",
     {"v2", "cudasharedmemory", "region", "REGION", "register"},
     .handle = shared_memory_cuda_register},
    {"POST", {"v2", "cudasharedmemory", "unregister"}, .handle = shared_memory_cuda_unregister},
    {"POST",
     {"v2", "cudasharedmemory", "region", "REGION", "unregister"},
     .handle = shared_memory_cuda_unregister},
    {"GET", {NULL}, .handle = v1_alive, .is_open = true},
    {"GET", {"v1", "models"}, .handle = status_models},
    {"GET", {"v1", "models", "MODEL"}, .handle = v1_model_status},
    {"GET", {"v1", "models", "MODEL", "metadata"}, .handle = v1_model_metadata},
    {"POST", {"v1", "models", "MODEL", ":predict"}, infer_handle_predict, .admit = inference_admit},
};

void routes_visit(void (*visit)(void *context, const char *method, const char *const *pattern,
                                bool is_open),
                  void *context)
{
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++)
        visit(context, route->method, route->pattern, route->is_open);
}

bool routes_is_health(const char *path)
{
    static const char prefix[] = "/v2/health/";
    return strncmp(path, prefix, strlen(prefix)) == 0 || strcmp(path, "/metrics") == 0 ||
           strcmp(path, "/") == 0;
}

/* Under /v1, as in TensorFlow Serving, the fixed words match in any case. */
static bool is_v1(const char *const *segments)
{
    return segments[0] && strcasecmp(segments[0], "v1") == 0;
}

/* Cuts the end off /v1/models/NAME:predict, to be a segment of its own. NULL if there is none. */
static const char *cut_verb(char *segment)
{
    static const char *const verbs[] = {":predict", ":classify", ":regress", ":explain"};
    char *colon = strrchr(segment, ':');
    for (size_t i = 0; colon && i < COUNT_OF(verbs); i++) {
        if (strcasecmp(colon, verbs[i]) == 0) {
            *colon = '\0';
            return verbs[i];
        }
    }
    return NULL;
}

/* Cuts first and decodes second, so that %2F stays within its segment. NULL ends the list. */
static bool split_path(char *path, const char *segments[MAX_SEGMENTS])
{
    size_t count = 0;
    for (char *rest, *part = strtok_r(path, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        size_t length = MHD_http_unescape(part);
        if (count == MAX_SEGMENTS - 1 || length != strlen(part))
            return false;
        segments[count++] = part;
        const char *verb = count < MAX_SEGMENTS - 1 && is_v1(segments) ? cut_verb(part) : NULL;
        if (verb)
            segments[count++] = verb;
    }
    segments[count] = NULL;
    return true;
}

static bool match(const char *const *pattern, const char *const *segment, struct exchange *exchange)
{
    int (*compare)(const char *, const char *) = is_v1(segment) ? strcasecmp : strcmp;
    exchange->model = exchange->version = exchange->region = NULL;
    for (; *pattern && *segment; pattern++, segment++) {
        bool may_have_version = strcmp(*pattern, "MODEL") == 0;
        if (may_have_version || strcmp(*pattern, "NAME") == 0)
            exchange->model = *segment;
        else if (strcmp(*pattern, "REGION") == 0)
            exchange->region = *segment;
        else if (compare(*pattern, *segment) != 0)
            return false;
        if (may_have_version && segment[1] && compare(segment[1], "versions") == 0 && segment[2]) {
            segment += 2;
            exchange->version = *segment;
        }
    }
    return !*pattern && !*segment;
}

static bool is_served(const struct route *route, const struct exchange *exchange)
{
    if (route->handle == status_metrics)
        return exchange->venue->settings->allows_metrics != CHOICE_NO;
    return !exchange->is_on_metrics_port;
}

static const struct route *find_route(struct exchange *exchange, struct error *err)
{
    char path[256]; /* as it came, for the message */
    snprintf(path, sizeof path, "%.*s", (int)sizeof path - 1, exchange->path);
    const char *segments[MAX_SEGMENTS];
    if (split_path(exchange->path, segments))
        for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++)
            if (match(route->pattern, segments, exchange) && is_served(route, exchange))
                return route;
    exchange->model = exchange->version = NULL;
    if (exchange->is_on_metrics_port) {
        error_record(err, ERROR_NOT_FOUND, "this port serves /metrics alone, not %s", path);
        return NULL;
    }
    if (!v1_explain_path(path, err))
        error_record(err, ERROR_NOT_FOUND,
                     "no route has the path %s; GET /v2/models lists the models, and POST "
                     "/v2/models/{name}/infer runs one",
                     path);
    return NULL;
}

static bool let_in(struct exchange *exchange, const char *method, enum right needed)
{
    struct access *access = exchange->venue->door->access;
    struct pass pass = {0};
    struct error err;
    if (access_has_keys(access))
        pass_set_bearer(&pass, exchange_header(exchange, MHD_HTTP_HEADER_AUTHORIZATION));
    if (origin_check(exchange, method, &err) && access_check(access, &pass, needed, &err))
        return true;
    if (err.code == ERROR_UNAUTHENTICATED && !pass.has_key)
        error_record(&err, err.code,
                     "this server needs an API key: send Authorization: Bearer KEY");
    exchange_fail(exchange, &err);
    if (err.code == ERROR_UNAUTHENTICATED)
        exchange_add_header(exchange, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"inferd\"");
    return false;
}

void routes_admit(struct exchange *exchange, const char *method)
{
    struct error err;
    const struct route *route = find_route(exchange, &err);
    bool is_open = route && route->is_open, manages = route && route->manages;
    if (!is_open && !let_in(exchange, method, manages ? RIGHT_MANAGE : RIGHT_USE))
        return;
    if (!route) {
        exchange_fail(exchange, &err);
        return;
    }
    const char *served_as = strcmp(method, "HEAD") == 0 ? "GET" : method;
    if (strcmp(served_as, route->method) != 0) {
        error_record(&err, ERROR_INVALID, "this path takes %s, not %.30s", route->method, method);
        exchange_fail_as(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, &err);
        exchange_add_header(exchange, MHD_HTTP_HEADER_ALLOW, route->method);
        return;
    }
    exchange->handle = route->handle;
    if (route->admit) {
        /* Only a model's answers are compressed: Triton's asyncio client inflates no others. */
        content_coding_negotiate(exchange);
        route->admit(exchange);
    } else if (!exchange_expect_body(exchange, SMALL_BODY_BYTES, "this route's limit", 0, &err)) {
        exchange_fail(exchange, &err);
    }
}
