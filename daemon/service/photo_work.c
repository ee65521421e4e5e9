#include "daemon/service/photo_work.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "daemon/service/service.h"
#include "daemon/vision/intake.h"
#include "daemon/vision/reading.h"
#include "daemon/vision/vision.h"

enum { MAX_SIDE = 65535 };

/* The way in. */

static bool check_size(const struct image *image, const struct settings *settings,
                       struct error *err)
{
    if ((uint64_t)image->width * image->height > (uint64_t)settings->max_image_pixels)
        return error_set(err, ERROR_TOO_LARGE,
                         "the image has %" PRIu32 "x%" PRIu32
                         " pixels, but --max-image-pixels is %d",
                         image->width, image->height, settings->max_image_pixels);
    return MAX(image->width, image->height) <= MAX_SIDE ||
           error_set(err, ERROR_TOO_LARGE,
                     "the image has %" PRIu32 "x%" PRIu32 " pixels, but a side may have only %d, "
                     "whatever --max-image-pixels is",
                     image->width, image->height, MAX_SIDE);
}

static bool decode_image(struct request *request, struct byte_string file, void *row,
                         struct error *err)
{
    const struct image_recipe *recipe = &request->version->settings.vision->recipe;
    const struct settings *settings = service_settings(request->service);
    if (atomic_load(&request->stop))
        return error_set(err, ERROR_CANCELLED, "the request was stopped");
    if (request->has_raw_inputs && file.size) {
        char *copy = request_allocate(request, file.size, err);
        if (!copy)
            return false;
        file.data = memcpy(copy, file.data, file.size);
    }
    struct image image;
    if (!image_open(&image, file.data, file.size, err) || !check_size(&image, settings, err))
        return false;
    size_t working_bytes = image_memory_bytes(&image, recipe);
    if (!budget_charge(request->budget, working_bytes, err)) {
        error_prefix(err, "decoding %" PRIu32 "x%" PRIu32 " pixels", image.width, image.height);
        return false;
    }
    bool ok = image_decode(&image, recipe, settings->kernels, &request->stop, row, err);
    budget_refund(request->budget, working_bytes);
    if (request->photo)
        request->photo->placement = image_place(&image, recipe);
    return ok;
}

static bool check_input(const struct request *request, const struct port *port,
                        const struct shape *shape, struct error *err)
{
    const struct version *version = request->version;
    const struct vision *vision = version->settings.vision;
    if (!vision || ports_input_terms(&version->ports, port).index != vision->input)
        return error_set(err, ERROR_INVALID,
                         "input '%s' has datatype BYTES, but the model takes %s", port->name,
                         dtype_wire_name(port->dtype));
    if (vision->recipe_fault)
        return error_set(err, ERROR_INVALID, "%s", vision->recipe_fault);
    size_t count = shape_count(shape), size_bytes;
    if (count == 0 || (shape->rank > 1 && shape_span(shape, 1, shape->rank) != 1))
        return error_set(err, ERROR_INVALID,
                         "input '%s' has shape %s, but N images have [N] or [N,1], and N is not 0",
                         port->name, shape_text(shape).text);
    size_t limit_bytes = service_settings(request->service)->max_tensor_bytes;
    return (checked_mul(count, image_recipe_bytes(&vision->recipe), &size_bytes) &&
            size_bytes <= limit_bytes) ||
           error_set(err, ERROR_TOO_LARGE,
                     "input '%s': %zu images take %zu bytes each, but --max-tensor-size is %zu",
                     port->name, count, image_recipe_bytes(&vision->recipe), limit_bytes);
}

bool photo_decode(struct request *request, const struct port *port,
                  const struct string_tensor *images, struct error *err)
{
    if (!check_input(request, port, &images->shape, err))
        return false;
    const struct vision *vision = request->version->settings.vision;
    struct tensor *input = &request->inputs[vision->input];
    if (input->dtype != DTYPE_NONE)
        return error_set(err, ERROR_INVALID, "input '%s' is given more than once", port->name);
    size_t count = shape_count(&images->shape), row_bytes = image_recipe_bytes(&vision->recipe);
    char *rows = request_allocate(request, count * row_bytes, err);
    if (!rows)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (decode_image(request, images->items[i], rows + i * row_bytes, err))
            continue;
        if (!request->photo)
            error_prefix(err, "input '%s', image %zu", port->name, i);
        return false;
    }
    *input = (struct tensor){vision->recipe.dtype, intake_shape(&vision->recipe, count), rows};
    return true;
}

/* The way out. */

bool photo_answer_is_heavy(const struct request *request)
{
    return request->photo && request->photo->question.task == TASK_DETECT;
}

static bool find_output(const struct request *request, size_t index, struct tensor *tensor,
                        struct error *err)
{
    if (!request->wanted[index])
        return error_set(err, ERROR_INVALID,
                         "output '%s' is needed, but config.pbtxt leaves it out",
                         request->version->info->outputs[index].name);
    *tensor = request->wanted[index]->tensor;
    return true;
}

bool photo_answer(struct request *request, struct error *err)
{
    const struct photo *photo = request->photo;
    if (!photo)
        return true;
    const struct vision *vision = request->version->settings.vision;
    struct reading reading = {&vision->head, .recipe = &vision->recipe,
                              .placement = photo->placement, .question = photo->question};
    for (size_t i = 0; i < (vision->head.boxes == BOXES_SSD ? SSD_OUTPUTS : 1); i++)
        if (!find_output(request, vision->head.outputs[i], &reading.outputs[i], err))
            return false;
    struct findings *findings = &request->reply.findings;
    findings->items =
        request_allocate(request, reading_room(&reading) * sizeof *findings->items, err);
    return findings->items && reading_find(&reading, findings, err);
}
