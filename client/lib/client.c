/* Making and freeing a client, its key, and its place in an event loop. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "client/lib/connection.h"
#include "client/lib/request.h"
#include "protocol/key_text.h"

struct inferd_client *inferd_client_new(const char *address)
{
    struct inferd_client *client = calloc(1, sizeof *client);
    if (!client || (address && !(client->address = strdup(address)))) {
        free(client);
        return NULL;
    }
    client->fd = -1;
    client->alarm_ns = NEVER;
    list_init(&client->requests);
    list_init(&client->regions);
    list_init(&client->awaiting);
    list_init(&client->ready);
    outbox_init(&client->outbox);
    watch_init(&client->watch);
    return client;
}

static void forget_key(struct inferd_client *client)
{
    if (client->key)
        explicit_bzero(client->key, strlen(client->key));
    free(MOVE(client->key));
}

enum inferd_code inferd_client_set_key(struct inferd_client *client, const char *key)
{
    if (!client)
        return INFERD_NO_MEMORY;
    if (key && strlen(key) > KEY_MOST_BYTES) {
        error_record(&client->error, ERROR_INVALID, "a key has at most %d bytes", KEY_MOST_BYTES);
        return INFERD_INVALID;
    }
    char *copy = key ? strdup(key) : NULL;
    if (key && !copy) {
        (void)error_no_memory(&client->error);
        return INFERD_NO_MEMORY;
    }
    forget_key(client);
    client->key = copy;
    if (client->fd >= 0) {
        struct error why;
        error_record(&why, ERROR_DISCONNECTED, "the connection was closed for a new key");
        connection_close(client, &why);
        connection_update_watch(client);
    }
    return INFERD_OK;
}

void inferd_client_free(struct inferd_client *client)
{
    if (!client)
        return;
    /* First, so that a forked child which frees its copy leaves the parent's watch as it is. */
    watch_clear(&client->watch);
    connection_close(client, &client->error);
    LIST_FOR_EACH (request, struct inferd_request, link, &client->requests)
        inferd_request_free(request);
    LIST_FOR_EACH (region, struct inferd_region, link, &client->regions)
        inferd_region_free(region);
    forget_key(client);
    free(client->strays);
    free(client->address);
    free(client);
}

const char *inferd_client_error(const struct inferd_client *client)
{
    return client ? client->error.message : "out of memory";
}

static void await_result(struct inferd_client *client, int timeout_ms)
{
    uint64_t until_ns = timeout_ms < 0 ? NEVER : clock_now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    do
        connection_turn(client, list_is_empty(&client->awaiting) ? 0 : until_ns);
    while (list_is_empty(&client->ready) && !list_is_empty(&client->awaiting) &&
           clock_now_ns() < until_ns);
}

struct inferd_request *inferd_client_next(struct inferd_client *client, int timeout_ms)
{
    if (!client)
        return NULL;
    if (list_is_empty(&client->ready))
        await_result(client, timeout_ms);
    struct inferd_request *request =
        list_item(&client->ready, client->ready.next, offsetof(struct inferd_request, ready_link));
    if (request)
        request_hand_over(request);
    connection_update_watch(client);
    return request;
}

int inferd_client_fd(struct inferd_client *client)
{
    if (!client)
        return -1;
    if (client->watch.fd < 0 && !watch_open(&client->watch))
        error_record(&client->error, ERROR_IO, "cannot make a descriptor to watch: %m");
    connection_update_watch(client);
    return client->watch.fd;
}
