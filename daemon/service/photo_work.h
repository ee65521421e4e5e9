/* daemon/service/photo_work.h: the service's part in a request with images: their decoding, and
 * the reading of the outputs as findings. */
#pragma once
#include "daemon/image/image.h"
#include "daemon/service/request.h"

struct photo {
    struct question question;
    struct byte_string file;
    struct image_placement placement;
};

/* Gives the port its tensor, with a row for each image. Never on an event loop. */
bool photo_decode(struct request *request, const struct port *port,
                  const struct string_tensor *images, struct error *err);
/* Whether photo_answer is too long to keep a worker for. */
bool photo_answer_is_heavy(const struct request *request);
/* Once the outputs have their tensors: makes the findings, if a question was asked. */
bool photo_answer(struct request *request, struct error *err);
