/* daemon/http/content_coding.h: compressed bodies, which routes never see. It is for the loop. */
#pragma once
#include "daemon/http/exchange.h"

/* For a whole body that has a Content-Encoding. Suspends the exchange, which resumes with the plain
 * body or with a refusal. */
void content_coding_inflate(struct exchange *exchange);
/* Lets the answer be compressed, if the client means to ask for that or is far enough to gain. */
void content_coding_negotiate(struct exchange *exchange);
/* Compresses an answer whose pieces were kept for that, and may suspend the exchange. If memory is
 * short the answer stays plain, which every client takes. */
void content_coding_deflate(struct exchange *exchange);
