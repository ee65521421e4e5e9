/* protocol/grpc/contents.h: the typed `contents` of an input. They are read from the message
 * straight into the tensor: protobuf-c would make a wider copy first. */
#pragma once
#include "base/wire_field.h"
#include "protocol/byte_strings.h"

/* `input` is the whole encoded input, and DTYPE_NONE stands for BYTES. */

/* Checks that the elements are all in the list for that type. */
bool contents_count(struct span input, enum dtype dtype, size_t *count, struct error *err);
/* `out` has room for that many elements, or for as many `struct byte_string`, which borrow from the
 * message. Fails for a number that is out of the type's range. */
bool contents_read(struct span input, enum dtype dtype, void *out, struct error *err);
