#include "client/ctl/findings.h"

#include <inttypes.h>

#include "client/ctl/table.h"
#include "protocol/json_string.h"

struct findings_style findings_choose_style(const struct command *command, bool has_boxes)
{
    struct findings_style style = {command, has_boxes, 0};
    for (size_t i = 0; i < command->images.count; i++)
        style.path_width = MAX(style.path_width, text_width(command->images.items[i]));
    return style;
}

static void print_finding_json(struct buffer *out, const struct inferd_finding *finding,
                               bool has_box)
{
    buffer_printf(out, "{\"index\":%" PRIu64 ",\"label\":", inferd_finding_index(finding));
    if (*inferd_finding_label(finding))
        json_string_print(out, inferd_finding_label(finding));
    else
        buffer_puts(out, "null");
    buffer_printf(out, ",\"score\":%.6g", inferd_finding_score(finding));
    const float *box = inferd_finding_box(finding);
    if (has_box)
        buffer_printf(out, ",\"box\":{\"left\":%.1f,\"top\":%.1f,\"right\":%.1f,\"bottom\":%.1f}",
                      box[0], box[1], box[2], box[3]);
    buffer_puts(out, "}");
}

static enum exit_status show_json(const struct findings_style *style, const char *path,
                                  const struct inferd_request *request)
{
    SCOPED(buffer) out = {0};
    buffer_puts(&out, "{\"file\":");
    json_string_print(&out, path);
    buffer_puts(&out, ",\"model_name\":");
    json_string_print(&out, style->command->model);
    buffer_printf(&out, ",\"model_version\":\"%" PRIu64 "\"",
                  inferd_request_model_version(request));
    if (style->has_boxes)
        buffer_printf(&out, ",\"width\":%" PRIu64 ",\"height\":%" PRIu64,
                      inferd_request_image_width(request), inferd_request_image_height(request));
    buffer_printf(&out, ",\"%s\":[", style->has_boxes ? "detections" : "predictions");
    const struct inferd_finding *finding;
    for (size_t i = 0; (finding = inferd_request_finding(request, i)); i++) {
        buffer_puts(&out, i ? "," : "");
        print_finding_json(&out, finding, style->has_boxes);
    }
    buffer_puts(&out, "]}");
    return command_print(&out);
}

/* Each line has the path, so that grep and sort can work on them. A finding of NULL says none. */
static enum exit_status show_line(const struct findings_style *style, const char *path,
                                  const struct inferd_finding *finding)
{
    SCOPED(buffer) out = {0};
    buffer_printf(&out, "%s%*s  ", path, (int)(style->path_width - text_width(path)), "");
    if (!finding) {
        buffer_puts(&out, "nothing found");
    } else {
        const float *box = inferd_finding_box(finding);
        buffer_printf(&out, "%.3f  ", inferd_finding_score(finding));
        if (style->has_boxes)
            buffer_printf(&out, "%5.0f %5.0f %5.0f %5.0f  ", box[0], box[1], box[2], box[3]);
        if (*inferd_finding_label(finding))
            buffer_puts(&out, inferd_finding_label(finding));
        else
            buffer_printf(&out, "class %" PRIu64, inferd_finding_index(finding));
    }
    if (!out.failed)
        mask_control_characters(out.data);
    return command_print(&out);
}

enum exit_status findings_show(const struct findings_style *style, const char *path,
                               const struct inferd_request *request)
{
    if (style->command->wants_json)
        return show_json(style, path, request);
    enum exit_status status = show_line(style, path, inferd_request_finding(request, 0));
    const struct inferd_finding *finding;
    for (size_t i = 1; !status && (finding = inferd_request_finding(request, i)); i++)
        status = show_line(style, path, finding);
    return status;
}

void findings_show_failure(const struct findings_style *style, const char *path,
                           enum inferd_code code, const char *message)
{
    if (!style->command->wants_json)
        return;
    SCOPED(buffer) out = {0};
    buffer_puts(&out, "{\"file\":");
    json_string_print(&out, path);
    buffer_puts(&out, ",\"error\":");
    json_string_print(&out, message);
    buffer_printf(&out, ",\"code\":\"%s\"}", inferd_code_name(code));
    command_print(&out);
}
