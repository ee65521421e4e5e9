/* client/ctl/findings.h: what classify and detect print for one file. */
#pragma once
#include "client/ctl/command.h"

struct findings_style {
    const struct command *command;
    bool has_boxes;
    size_t path_width; /* of the longest, so that all files' columns line up */
};

struct findings_style findings_choose_style(const struct command *command, bool has_boxes);
/* For a request that went well. */
enum exit_status findings_show(const struct findings_style *style, const char *path,
                               const struct inferd_request *request);
/* Keeps the JSON at a line for each file. Text has only the complaint. */
void findings_show_failure(const struct findings_style *style, const char *path,
                           enum inferd_code code, const char *message);
