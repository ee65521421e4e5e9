/* daemon/net/entrance.h: a front end's TCP port, which is either passed by the service manager or
 * opened by the settings. */
#pragma once
#include "daemon/net/door.h"

struct entrance {
    enum socket_role role;
    const char *scheme, *title; /* for the log, like "http://" and "the HTTP port" */
    const char *address;
    int port;                    /* -1 for none */
    const char *forbidding_flag; /* one that is false, and so bars a passed socket; or NULL */
    listener_accepted *accepted;
    void *context;

    /* Set by entrance_open. */
    struct listener *listener; /* to free; NULL if it is closed or passed */
    bool is_exposed;           /* to other machines */
};

bool entrance_open(struct entrance *entrance, struct door *door, struct error *err);
