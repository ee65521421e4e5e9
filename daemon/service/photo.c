#include "daemon/service/photo.h"

#include "daemon/service/photo_work.h"
#include "daemon/service/request_wire.h"
#include "daemon/vision/vision.h"

bool photo_check_question(const struct version *version, const struct question *question,
                          struct error *err)
{
    const struct vision *vision = version->settings.vision;
    if (!vision)
        return error_set(err, ERROR_INVALID,
                         "it takes no images: that needs one input of [N,C,H,W] or [N,H,W,C], "
                         "with 1 or 3 channels");
    const char *fault = vision->recipe_fault ? vision->recipe_fault : vision->head_fault;
    if (fault)
        return error_set(err, ERROR_INVALID, "%s", fault);
    return question->task == vision->head.task ||
           error_set(err, ERROR_INVALID, "it gives %s",
                     vision->head.task == TASK_CLASSIFY ? "classes, so call classify"
                                                        : "boxes, so call detect");
}

bool photo_ask(struct request *request, const struct question *question, const void *bytes,
               size_t size_bytes, struct error *err)
{
    const struct version *version = request->version;
    if (!photo_check_question(version, question, err))
        return false;
    struct photo *photo = request->photo = request_allocate(request, sizeof *photo, err);
    if (!photo)
        return false;
    *photo = (struct photo){.question = *question, .file = {bytes, size_bytes}};
    return request_set_strings(request, version->info->inputs[version->settings.vision->input].name,
                               &(struct string_tensor){{1, {1}}, &photo->file}, err);
}

bool photo_is_pending(const struct request *request)
{
    return request->version->settings.vision && request_has_unfetched_strings(request);
}
