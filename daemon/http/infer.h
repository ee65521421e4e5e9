/* daemon/http/infer.h: the infer route, and TensorFlow Serving's predict. Both are admitted by
 * inference_admit. */
#pragma once
#include "daemon/http/exchange.h"

void infer_handle(struct exchange *exchange);
void infer_handle_predict(struct exchange *exchange);
