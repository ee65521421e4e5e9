#include "daemon/net/entrance.h"

#include "daemon/util/log.h"

bool entrance_open(struct entrance *entrance, struct door *door, struct error *err)
{
    if (activation_claim(door->activation, entrance->role, entrance->scheme, entrance->accepted,
                         entrance->context)) {
        if (entrance->forbidding_flag)
            return error_set(err, ERROR_INVALID, "%s is false, but the service manager passes %s",
                             entrance->forbidding_flag, entrance->title);
        entrance->is_exposed = activation_is_exposed(door->activation, entrance->role);
    } else if (entrance->port >= 0 && !entrance->forbidding_flag) {
        entrance->listener = listener_new(entrance->address, entrance->port, door->loops[0],
                                          entrance->accepted, entrance->context, err);
        if (!entrance->listener)
            return false;
        entrance->is_exposed = listener_is_exposed(entrance->listener);
        log_line("listening on %s%s", entrance->scheme, listener_name(entrance->listener));
    }
    if (entrance->is_exposed)
        access_note_exposure(door->access, entrance->title);
    return true;
}
