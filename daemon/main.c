/* daemon/main.c: the inferd command. */
#include "config.h"
#include "daemon/commands/check.h"
#include "daemon/commands/inspect.h"
#include "daemon/commands/profile.h"
#include "daemon/serve.h"
#include "daemon/util/log.h"

enum { EXIT_OK, EXIT_FAILED, EXIT_USAGE };

static bool run(const struct settings *settings, struct error *err)
{
    if (settings->check)
        return check_all(settings, err);
    if (settings->inspect_file)
        return inspect_model(settings, err);
    if (settings->profile_file)
        return profile_model(settings, err);
    if ((settings->log_file && !log_redirect(settings->log_file, err)) ||
        !log_start(settings->log_format, settings->log_level, err))
        return false;
    settings_log_notes(settings);
    return serve(settings, err);
}

int main(int argc, char **argv)
{
    SCOPED(settings) settings = {0};
    struct error err;
    if (!settings_init(&settings, &err) || !settings_parse(&settings, argc, argv, &err)) {
        log_error("%s", err.message);
        return EXIT_USAGE;
    }
    if (settings.help) {
        settings_print_help(stdout);
        return EXIT_OK;
    }
    if (settings.version) {
        puts(PACKAGE_STRING);
        return EXIT_OK;
    }
    if (!settings.model_files.count && !settings.repositories.count && !settings.inspect_file &&
        !settings.profile_file && !settings.config_file) {
        settings_print_help(stderr);
        return EXIT_USAGE;
    }
    if (run(&settings, &err))
        return EXIT_OK;
    log_error("%s", err.message);
    return EXIT_FAILED;
}
