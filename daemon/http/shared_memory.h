/* daemon/http/shared_memory.h: the routes of Triton's two shared-memory extensions. Where the path
 * names no region, status and unregister mean all. */
#pragma once
#include "daemon/http/exchange.h"

void shared_memory_status(struct exchange *exchange);
void shared_memory_register(struct exchange *exchange);
void shared_memory_unregister(struct exchange *exchange);

/* There are never any CUDA regions, but clients clear them out before they begin. */
void shared_memory_cuda_status(struct exchange *exchange);
void shared_memory_cuda_register(struct exchange *exchange);
void shared_memory_cuda_unregister(struct exchange *exchange);
