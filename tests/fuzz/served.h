/* tests/fuzz/served.h: a whole daemon inside the fuzzer, which serves models/. As the program ends,
 * it stops and checks that all its memory came back. */
#pragma once
#include "base/buffer.h"
#include "tests/fuzz/fuzz.h"

enum served_door { SERVED_SOCKET, SERVED_HTTP, SERVED_GRPC };

/* Sends the bytes on a new connection, and collects what comes back until that pauses. */
void served_talk(enum served_door door, const uint8_t *data, size_t size, struct buffer *answer);
