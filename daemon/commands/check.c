#include "daemon/commands/check.h"

#include <inttypes.h>

#include "daemon/commands/check_version.h"
#include "daemon/net/access.h"
#include "daemon/net/socket_file.h"
#include "daemon/repository/listing.h"

static size_t report(const struct error *err)
{
    log_error("%s", err->message);
    return 1;
}

/* Returns the number of faults. */
static size_t check_model(const char *name, const struct settings *settings)
{
    SCOPED(model_source) source = {0};
    struct error err;
    if (!catalog_find(settings, name, &source.found, &err) ||
        !model_source_read_settings(&source, settings, &err))
        return report(&err);
    if (source.config.remark)
        log_model(LEVEL_INFO, name, "%s", source.config.remark);
    size_t faults = model_source_check_listed(&source, &err) ? 0 : report(&err);
    for (size_t i = 0; i < source.found.n_files; i++) {
        const struct model_file *file = &source.found.files[i];
        if (!model_source_picks(&source, i))
            continue;
        if (check_version(name, &source, file, settings, &err))
            printf("model '%s' version %" PRId64 " is good\n", name, file->version);
        else
            faults += report(&err);
    }
    return faults;
}

bool check_all(const struct settings *settings, struct error *err)
{
    SCOPED(region) memory = {0};
    struct text_list first = {0}, names = {0};
    settings_log_notes(settings);
    size_t faults = listing_first(settings, &memory, &first, err) ? 0 : report(err);
    if (!listing_all(settings, &memory, &names, NULL, err) && !faults)
        faults += report(err);
    for (size_t i = 0; i < names.count; i++)
        faults += check_model(names.items[i], settings);
    OWNED(access) *access = access_new(settings, err);
    if (!access)
        faults += report(err);
    gid_t group;
    if (settings->socket_group && !socket_file_find_group(settings->socket_group, &group, err)) {
        settings_blame(settings, "socket-group", 0, err);
        faults += report(err);
    }
    if (faults)
        return error_set(err, ERROR_INVALID, "the check found %zu fault%s", faults,
                         faults == 1 ? "" : "s");
    puts("the settings are good");
    return true;
}
