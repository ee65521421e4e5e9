/* daemon/grpc/answer.h: a call's way out: its headers, its jobs' replies, and its status. */
#pragma once
#include "daemon/grpc/rpc.h"
#include "protocol/grpc/headers.h"

/* Has the replies of its first jobs sent, as far as they are done and the client's windows allow.
 */
void answer_offer(struct rpc *rpc);
/* Sends the status, after which nothing else goes out. The message may be NULL. */
void answer_conclude(struct rpc *rpc, enum grpc_status status, const char *message);

/* nghttp2's callbacks for DATA frames. */
ssize_t answer_frame_limit(nghttp2_session *http2, uint8_t type, int32_t stream_id,
                           int32_t connection_window, int32_t stream_window, uint32_t most_bytes,
                           void *context);
int answer_send_frame(nghttp2_session *http2, nghttp2_frame *frame, const uint8_t *frame_head,
                      size_t size, nghttp2_data_source *source, void *context);
