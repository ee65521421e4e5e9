#include "daemon/vision/findings.h"

#include <inttypes.h>

#include "daemon/util/json_text.h"

static void print_finding(const struct finding *finding, bool has_box, struct buffer *out)
{
    json_separate(out);
    buffer_printf(out, "{\"index\":%zu,\"label\":", finding->index);
    if (finding->label)
        json_string_print(out, finding->label);
    else
        buffer_puts(out, "null");
    buffer_printf(out, ",\"score\":%.6g", (double)finding->score);
    const struct box *box = &finding->box;
    if (has_box)
        buffer_printf(out, ",\"box\":{\"left\":%.1f,\"top\":%.1f,\"right\":%.1f,\"bottom\":%.1f}",
                      (double)box->left, (double)box->top, (double)box->right, (double)box->bottom);
    buffer_puts(out, "}");
}

void findings_print(const struct findings *findings, const char *model_name,
                    const char *model_version, struct buffer *out)
{
    bool has_boxes = findings->task == TASK_DETECT;
    buffer_puts(out, "{\"model_name\":");
    json_string_print(out, model_name);
    buffer_puts(out, ",\"model_version\":");
    json_string_print(out, model_version);
    if (has_boxes)
        buffer_printf(out, ",\"width\":%" PRIu32 ",\"height\":%" PRIu32 ",\"detections\":[",
                      findings->width, findings->height);
    else
        buffer_puts(out, ",\"predictions\":[");
    for (size_t i = 0; i < findings->count; i++)
        print_finding(&findings->items[i], has_boxes, out);
    buffer_puts(out, "]}");
}
