/* daemon/http/photos.h: the classify and detect routes, whose body is an image or a form. */
#pragma once
#include "daemon/http/exchange.h"

void photos_admit_classify(struct exchange *exchange);
void photos_admit_detect(struct exchange *exchange);
void photos_handle(struct exchange *exchange);
