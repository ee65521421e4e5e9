/* daemon/http/pieces.h: a response whose body lies in several places. */
#pragma once
#include <microhttpd.h>

/* Borrows the pieces' bytes, but not their list. NULL for lack of memory. */
struct MHD_Response *pieces_response(struct MHD_Connection *mhd, const struct MHD_IoVec *pieces,
                                     size_t count);
