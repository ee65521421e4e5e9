#include "daemon/socket/images.h"

#include <inttypes.h>

#include "daemon/service/photo.h"
#include "daemon/service/request_wire.h"

bool images_ask(struct request *request, const struct frame *frame, const char *data,
                struct error *err)
{
    if (frame->n_images != 1 || frame->n_inputs || frame->n_outputs)
        return error_set(err, ERROR_INVALID,
                         "a call to classify or detect takes one image, and no inputs or outputs");
    uint64_t threshold_ppm = frame->numbers[FIELD_THRESHOLD_PPM];
    if (threshold_ppm && frame->type != FRAME_DETECT)
        return error_set(err, ERROR_INVALID, "only a call to detect takes a threshold");
    if (threshold_ppm > FRAME_PPM)
        return error_set(err, ERROR_INVALID, "threshold_ppm is %" PRIu64 ", but the most is %d",
                         threshold_ppm, FRAME_PPM);
    struct question question = {
        .task = frame->type == FRAME_DETECT ? TASK_DETECT : TASK_CLASSIFY,
        .top = frame->numbers[FIELD_TOP],
        .threshold = threshold_ppm ? (float)threshold_ppm / FRAME_PPM : -1,
    };
    struct frame_tensor image;
    frame_next_tensor(frame, FIELD_IMAGE, &(size_t){0}, &image);
    return photo_ask(request, &question, data + image.offset, image.size_bytes, err);
}

bool images_add_inputs(struct request *request, const struct frame *frame, const char *data,
                       struct error *err)
{
    struct frame_tensor image;
    for (size_t cursor = 0; frame_next_tensor(frame, FIELD_IMAGE, &cursor, &image);) {
        struct byte_string *file = request_allocate(request, sizeof *file, err);
        if (!file)
            return false;
        *file = (struct byte_string){data + image.offset, image.size_bytes};
        struct string_tensor strings = {.shape = {.rank = 1, .dims = {1}}, .items = file};
        if (!request_set_strings(request, image.name, &strings, err))
            return false;
    }
    return true;
}

static void put_findings(struct frame_writer *writer, const void *subject)
{
    const struct request *request = subject;
    const struct findings *findings = &request->reply.findings;
    frame_put_number(writer, FIELD_MODEL_VERSION, (uint64_t)request->version->number);
    frame_put_number(writer, FIELD_WIDTH, findings->width);
    frame_put_number(writer, FIELD_HEIGHT, findings->height);
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        struct box box = findings->task == TASK_DETECT ? finding->box : (struct box){0};
        struct frame_finding record = {
            .index = finding->index,
            .score = finding->score,
            .box = {box.left, box.top, box.right, box.bottom},
            .label = finding->label ? finding->label : "",
        };
        frame_put_finding(writer, &record);
    }
}

struct parcel *images_pack_findings(const struct call *call, const struct request *request)
{
    return parcel_new(&(struct letter){
        .type = call->type, .id = call->id, .put_fields = put_findings, .subject = request});
}
