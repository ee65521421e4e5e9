#include "daemon/net/request_id.h"

#include <gnutls/crypto.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool request_id_seed(uint64_t *last, struct error *err)
{
    return gnutls_rnd(GNUTLS_RND_NONCE, last, sizeof *last) >= 0 ||
           error_set(err, ERROR_IO, "the system gives no random numbers");
}

void request_id_make(struct request_id *id, uint64_t *last)
{
    if (!id->is_clients)
        snprintf(id->text, sizeof id->text, "%016" PRIx64, ++*last);
}

void request_id_adopt(struct request_id *id, const char *text)
{
    if (!text || id->is_clients)
        return;
    size_t length = 0;
    while (text[length] > ' ' && text[length] <= '~')
        length++;
    id->is_clients = length > 0 && length < sizeof id->text && !text[length];
    if (id->is_clients)
        memcpy(id->text, text, length + 1);
}
