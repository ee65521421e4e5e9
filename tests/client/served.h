/* tests/client/served.h: a daemon of the test's own, with one worker and the models "double"
 * (y = 2x, for rows of four) "swatches" and "endless". */
#pragma once
#include <sys/types.h>

#include "client/inferd.h"
#include "tests/support/test.h"

enum { PATIENCE_MS = 60000 }; /* only a hang takes this long */

struct served {
    pid_t pid;
    int port;
    char folder[32], unix_address[64], tcp_address[64];
};

/* Starts the daemon, again at the same addresses if it ran before. Start from {0}. */
void served_start(struct served *served);
void served_kill(struct served *served);
/* Expects a clean exit. */
void served_clear(struct served *served);

/* Even rounds of a test take the Unix socket, and odd ones TCP. */
struct inferd_client *served_client(const struct served *served, int round);
DEFINE_OWNED(inferd_client);

#define ASSERT_CODE(call, wanted, request) \
    ck_assert_msg((call) == (wanted), "%s: %s", #call, inferd_request_error(request))

/* Fills `x` with numbers from `first` on, and makes it the input. */
void give_rows(struct inferd_request *request, float *x, size_t rows, float first);
/* That the result is twice those rows. */
void assert_doubled(const struct inferd_request *request, size_t rows, float first);
/* Submits a request that keeps the worker until it is cancelled, and waits until it runs. */
struct inferd_request *hold_worker(struct inferd_client *client);
size_t count_descriptors(void);
