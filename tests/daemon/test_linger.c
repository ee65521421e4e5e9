/* A socket that lingers is read on, until its client closes, time is up, or it is displaced. */
#include <unistd.h>

#include "daemon/net/linger.h"
#include "tests/support/test.h"

static uv_loop_t uv;
static struct lingerers lingerers;

static void begin(uint64_t limit_ms)
{
    ck_assert_int_eq(uv_loop_init(&uv), 0);
    lingerers_init(&lingerers, &uv);
    lingerers.limit_ms = limit_ms;
}

/* Returns the client's end. */
static int add_socket(void)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    lingerers_add(&lingerers, ends[0]);
    return ends[1];
}

static bool can_send(int client)
{
    return send(client, "x", 1, MSG_NOSIGNAL) == 1;
}

static void run_until_none_lingers(void)
{
    uv_run(&uv, UV_RUN_DEFAULT);
    ck_assert_uint_eq(lingerers.count, 0);
    ck_assert_int_eq(uv_loop_close(&uv), 0);
}

TEST(a_socket_lingers_until_its_client_closes)
{
    begin(UINT32_MAX);
    int client = add_socket();
    ck_assert_int_eq(recv(client, (char[1]){0}, 1, 0), 0); /* we have said all */
    ck_assert(can_send(client));
    uv_run(&uv, UV_RUN_NOWAIT);
    ck_assert(can_send(client));
    close(client);
    run_until_none_lingers();
}

TEST(a_socket_is_closed_when_its_time_is_up)
{
    begin(1);
    int client = add_socket();
    ck_assert(can_send(client));
    run_until_none_lingers();
    ck_assert(!can_send(client));
    close(client);
}

TEST(the_oldest_socket_yields_to_one_too_many)
{
    begin(UINT32_MAX);
    int clients[MAX_LINGERERS + 1];
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = add_socket();
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        ck_assert_int_eq(can_send(clients[i]), i > 0);
        close(clients[i]);
    }
    run_until_none_lingers();
}
