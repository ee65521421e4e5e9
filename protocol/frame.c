#include "protocol/frame.h"

#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they are");
_Static_assert(DTYPE_BOOL == 1 && DTYPE_I8 == 6 && DTYPE_F16 == 10 && DTYPE_BF16 == 13,
               "the element types' numbers are part of the protocol");

enum { FIELD_ALIGNMENT = 8, FIELD_IS_REQUIRED = 1, WIRE_RANK_UNKNOWN = 255 };

struct packed_header {
    uint64_t size_bytes;
    uint32_t head_bytes;
    uint16_t type, flags;
    uint64_t id;
};

struct packed_field {
    uint16_t tag, flags;
    uint32_t length;
};

struct packed_tensor {
    uint8_t dtype, rank;
    uint16_t reserved;
    uint32_t region;
    uint64_t offset, size_bytes;
};

_Static_assert(sizeof(struct packed_header) == FRAME_HEADER_BYTES &&
                   sizeof(struct packed_tensor) == 24,
               "the structures have no padding");

/* Parsing. */

/* What is left of a field's value. */
struct reader {
    const uint8_t *at;
    size_t left;
};

static bool take(struct reader *reader, void *value, size_t size)
{
    if (size > reader->left)
        return false;
    memcpy(value, reader->at, size);
    reader->at += size;
    reader->left -= size;
    return true;
}

static bool take_text(struct reader *reader, const char **text)
{
    size_t length = 0;
    while (length < reader->left && reader->at[length]) {
        size_t step = utf8_character_bytes(reader->at + length, reader->left - length);
        if (step == 0)
            return false;
        length += step;
    }
    if (length == reader->left)
        return false;
    *text = (const char *)reader->at;
    reader->at += length + 1;
    reader->left -= length + 1;
    return true;
}

static bool take_tensor(struct reader *reader, struct frame_tensor *tensor, struct error *err)
{
    struct packed_tensor wire;
    if (!take(reader, &wire, sizeof wire))
        return error_set(err, ERROR_INVALID, "a tensor's field is cut short");
    if (wire.dtype >= DTYPE_COUNT)
        return error_set(err, ERROR_UNSUPPORTED, "a tensor has the unknown type %d", wire.dtype);
    if (wire.rank > MAX_RANK && wire.rank != WIRE_RANK_UNKNOWN)
        return error_set(err, ERROR_INVALID, "a tensor has rank %d, but the most is %d", wire.rank,
                         MAX_RANK);
    *tensor = (struct frame_tensor){
        .dtype = wire.dtype,
        .shape.rank = wire.rank == WIRE_RANK_UNKNOWN ? RANK_UNKNOWN : wire.rank,
        .region = wire.region,
        .offset = wire.offset,
        .size_bytes = wire.size_bytes,
    };
    if (!take(reader, tensor->shape.dims, (size_t)MAX(tensor->shape.rank, 0) * sizeof(int64_t)))
        return error_set(err, ERROR_INVALID, "a tensor's shape is cut short");
    if (!take_text(reader, &tensor->name))
        return error_set(err, ERROR_INVALID, "a tensor's name is not UTF-8 that ends in a NUL");
    return true;
}

static bool take_entry(struct reader *reader, struct frame_entry *entry)
{
    return take(reader, &entry->version, sizeof entry->version) &&
           take_text(reader, &entry->name) && take_text(reader, &entry->state) &&
           take_text(reader, &entry->reason);
}

static bool take_finding(struct reader *reader, struct frame_finding *finding)
{
    return take(reader, &finding->index, sizeof finding->index) &&
           take(reader, &finding->score, sizeof finding->score) &&
           take(reader, finding->box, sizeof finding->box) && take_text(reader, &finding->label);
}

/* Fails at the end of the fields, and leaves a tag of 0 unless a field overruns the head. */
static bool next_field(const struct frame *frame, size_t *cursor, struct packed_field *field,
                       struct reader *value)
{
    size_t at = MAX(*cursor, FRAME_HEADER_BYTES);
    struct reader rest = {frame->head + at, frame->head_bytes - at};
    field->tag = 0;
    if (!take(&rest, field, sizeof *field) || field->tag == 0 || field->length > rest.left)
        return false;
    *value = (struct reader){rest.at, field->length};
    *cursor = at + sizeof *field + round_up(field->length, FIELD_ALIGNMENT);
    return true;
}

static bool check_elements(const struct frame *frame, const struct frame_tensor *tensor,
                           struct error *err)
{
    if (tensor->dtype == DTYPE_NONE)
        return error_set(err, ERROR_INVALID, "its type is 0");
    if (!shape_is_valid(&tensor->shape))
        return error_set(err, ERROR_INVALID, "its shape %s is negative or too large",
                         shape_text(&tensor->shape).text);
    uint64_t needed = shape_count(&tensor->shape) * dtype_size(tensor->dtype);
    if (tensor->size_bytes != needed)
        return error_set(err, ERROR_INVALID, "%s %s takes %" PRIu64 " bytes, not %" PRIu64,
                         dtype_wire_name(tensor->dtype), shape_text(&tensor->shape).text, needed,
                         tensor->size_bytes);
    if (tensor->region)
        return true;
    uint64_t data_bytes = frame->size_bytes - frame->head_bytes;
    if (frame_padding(tensor->offset))
        return error_set(err, ERROR_INVALID, "its offset %" PRIu64 " is not a multiple of %d",
                         tensor->offset, FRAME_ALIGNMENT);
    if (tensor->offset > data_bytes || needed > data_bytes - tensor->offset)
        return error_set(err, ERROR_INVALID,
                         "%" PRIu64 " bytes at offset %" PRIu64 " overrun the frame's %" PRIu64
                         " bytes of data",
                         needed, tensor->offset, data_bytes);
    return true;
}

static bool parse_tensor(struct frame *frame, bool is_input, struct reader *value,
                         struct error *err)
{
    struct frame_tensor tensor;
    if (!take_tensor(value, &tensor, err))
        return false;
    *(is_input ? &frame->n_inputs : &frame->n_outputs) += 1;
    bool has_elements = frame->type == FRAME_INFER && (is_input || tensor.dtype != DTYPE_NONE);
    if (!has_elements || check_elements(frame, &tensor, err))
        return true;
    error_prefix(err, "%s '%s'", is_input ? "input" : "output", tensor.name);
    return false;
}

/* In shared memory, a file could change between its checks and its decoding. */
static bool parse_image(struct frame *frame, struct reader *value, struct error *err)
{
    struct frame_tensor image;
    if (!take_tensor(value, &image, err))
        return false;
    frame->n_images++;
    if (image.dtype != DTYPE_U8 || image.shape.rank != 1 || image.region)
        return error_set(err, ERROR_INVALID, "an image must be UINT8 of rank 1, and in the frame");
    if (check_elements(frame, &image, err))
        return true;
    error_prefix(err, "an image");
    return false;
}

static bool parse_field(struct frame *frame, const struct packed_field *field, struct reader *value,
                        struct error *err)
{
    int tag = field->tag;
    if (tag < FIELD_NUMBERS_END) {
        if (frame->numbers[tag] || !take(value, &frame->numbers[tag], sizeof(uint64_t)))
            return error_set(err, ERROR_INVALID, "field %d is repeated or cut short", tag);
    } else if (tag >= FIELD_SOFTWARE && tag < FIELD_TEXTS_END) {
        const char **text = &frame->texts[tag - FIELD_SOFTWARE];
        if (*text || !take_text(value, text))
            return error_set(err, ERROR_INVALID,
                             "field %d is repeated, or is not UTF-8 that ends in a NUL", tag);
    } else if (tag == FIELD_INPUT || tag == FIELD_OUTPUT) {
        return parse_tensor(frame, tag == FIELD_INPUT, value, err);
    } else if (tag == FIELD_ENTRY) {
        struct frame_entry entry;
        if (!take_entry(value, &entry))
            return error_set(err, ERROR_INVALID, "an entry of the list is malformed");
        frame->n_entries++;
    } else if (tag == FIELD_IMAGE) {
        return parse_image(frame, value, err);
    } else if (tag == FIELD_FINDING) {
        struct frame_finding finding;
        if (!take_finding(value, &finding))
            return error_set(err, ERROR_INVALID, "a finding is malformed");
        frame->n_findings++;
    } else if (field->flags & FIELD_IS_REQUIRED) {
        return error_set(err, ERROR_UNSUPPORTED, "field %d is unknown, and marked required", tag);
    }
    return true;
}

static bool parse_fields(struct frame *frame, struct error *err)
{
    struct packed_field field;
    struct reader value;
    for (size_t cursor = 0; next_field(frame, &cursor, &field, &value);)
        if (!parse_field(frame, &field, &value, err))
            return false;
    if (field.tag != 0)
        return error_set(err, ERROR_INVALID, "field %d, of %" PRIu32 " bytes, overruns the head",
                         field.tag, field.length);
    return true;
}

enum frame_verdict frame_parse(const void *bytes, size_t available, struct frame *frame,
                               struct error *err)
{
    struct packed_header header;
    if (available < sizeof header) {
        *frame = (struct frame){.head_bytes = sizeof header};
        return FRAME_SHORT;
    }
    memcpy(&header, bytes, sizeof header);
    *frame = (struct frame){
        .size_bytes = header.size_bytes,
        .head_bytes = header.head_bytes,
        .type = header.type,
        .flags = header.flags,
        .id = header.id,
        .head = bytes,
    };
    if (frame_padding(header.size_bytes) || frame_padding(header.head_bytes) ||
        header.head_bytes == 0 || header.head_bytes > header.size_bytes) {
        error_record(err, ERROR_INVALID,
                     "these bytes are not a frame of inferd's socket protocol: they claim a size "
                     "of %" PRIu64 " and a head of %" PRIu32,
                     header.size_bytes, header.head_bytes);
        return FRAME_BROKEN;
    }
    if (available < frame->head_bytes)
        return FRAME_SHORT;
    return parse_fields(frame, err) ? FRAME_PARSED : FRAME_REFUSED;
}

static bool find_field(const struct frame *frame, enum field_tag tag, size_t *cursor,
                       struct reader *value)
{
    struct packed_field field;
    while (next_field(frame, cursor, &field, value))
        if (field.tag == tag)
            return true;
    return false;
}

bool frame_next_tensor(const struct frame *frame, enum field_tag tag, size_t *cursor,
                       struct frame_tensor *tensor)
{
    struct reader value;
    struct error unused;
    return find_field(frame, tag, cursor, &value) && take_tensor(&value, tensor, &unused);
}

bool frame_next_entry(const struct frame *frame, size_t *cursor, struct frame_entry *entry)
{
    struct reader value;
    return find_field(frame, FIELD_ENTRY, cursor, &value) && take_entry(&value, entry);
}

bool frame_next_finding(const struct frame *frame, size_t *cursor, struct frame_finding *finding)
{
    struct reader value;
    return find_field(frame, FIELD_FINDING, cursor, &value) && take_finding(&value, finding);
}

/* Writing. */

static void put(struct frame_writer *writer, const void *bytes, size_t size)
{
    if (size && writer->head_bytes + size <= writer->capacity)
        memcpy((char *)writer->bytes + writer->head_bytes, bytes, size);
    writer->head_bytes += size;
}

static void put_padding(struct frame_writer *writer, size_t multiple)
{
    static const char zeros[FRAME_ALIGNMENT];
    put(writer, zeros, round_up(writer->head_bytes, multiple) - writer->head_bytes);
}

static void put_utf8(struct frame_writer *writer, const char *text)
{
    const char *start = text;
    while (*text) {
        size_t step = utf8_character_bytes((const uint8_t *)text, SIZE_MAX);
        text += step;
        if (step == 0) {
            put(writer, start, (size_t)(text - start));
            put(writer, "?", 1);
            start = ++text;
        }
    }
    put(writer, start, (size_t)(text - start) + 1);
}

static void put_field(struct frame_writer *writer, enum field_tag tag, size_t length)
{
    /* A daemon that knows no images must say so, rather than miss an input. */
    struct packed_field field = {tag, tag == FIELD_IMAGE ? FIELD_IS_REQUIRED : 0, (uint32_t)length};
    put(writer, &field, sizeof field);
}

void frame_begin(struct frame_writer *writer)
{
    writer->head_bytes = FRAME_HEADER_BYTES;
    writer->data_bytes = 0;
}

void frame_put_number(struct frame_writer *writer, enum field_tag tag, uint64_t number)
{
    if (number == 0)
        return;
    put_field(writer, tag, sizeof number);
    put(writer, &number, sizeof number);
}

void frame_put_text(struct frame_writer *writer, enum field_tag tag, const char *text)
{
    if (!text)
        return;
    put_field(writer, tag, strlen(text) + 1);
    put_utf8(writer, text);
    put_padding(writer, FIELD_ALIGNMENT);
}

void frame_put_tensor(struct frame_writer *writer, enum field_tag tag,
                      const struct frame_tensor *tensor)
{
    int rank = tensor->shape.rank;
    struct packed_tensor wire = {
        .dtype = (uint8_t)tensor->dtype,
        .rank = rank == RANK_UNKNOWN ? WIRE_RANK_UNKNOWN : (uint8_t)rank,
        .region = tensor->region,
        .offset = tensor->region ? tensor->offset : 0,
        .size_bytes = tensor->size_bytes,
    };
    if (!tensor->region && tensor->size_bytes) {
        wire.offset = writer->data_bytes;
        writer->data_bytes += tensor->size_bytes + frame_padding(tensor->size_bytes);
    }
    size_t dims_bytes = (size_t)MAX(rank, 0) * sizeof(int64_t);
    put_field(writer, tag, sizeof wire + dims_bytes + strlen(tensor->name) + 1);
    put(writer, &wire, sizeof wire);
    put(writer, tensor->shape.dims, dims_bytes);
    put_utf8(writer, tensor->name);
    put_padding(writer, FIELD_ALIGNMENT);
}

void frame_put_entry(struct frame_writer *writer, const struct frame_entry *entry)
{
    size_t text_bytes = strlen(entry->name) + strlen(entry->state) + strlen(entry->reason) + 3;
    put_field(writer, FIELD_ENTRY, sizeof entry->version + text_bytes);
    put(writer, &entry->version, sizeof entry->version);
    put_utf8(writer, entry->name);
    put_utf8(writer, entry->state);
    put_utf8(writer, entry->reason);
    put_padding(writer, FIELD_ALIGNMENT);
}

void frame_put_finding(struct frame_writer *writer, const struct frame_finding *finding)
{
    size_t fixed_bytes = sizeof finding->index + sizeof finding->score + sizeof finding->box;
    put_field(writer, FIELD_FINDING, fixed_bytes + strlen(finding->label) + 1);
    put(writer, &finding->index, sizeof finding->index);
    put(writer, &finding->score, sizeof finding->score);
    put(writer, finding->box, sizeof finding->box);
    put_utf8(writer, finding->label);
    put_padding(writer, FIELD_ALIGNMENT);
}

bool frame_end(struct frame_writer *writer, enum frame_type type, unsigned flags, uint64_t id)
{
    put_padding(writer, FRAME_ALIGNMENT);
    if (writer->head_bytes > writer->capacity)
        return false;
    struct packed_header header = {
        .size_bytes = writer->head_bytes + writer->data_bytes,
        .head_bytes = (uint32_t)writer->head_bytes,
        .type = (uint16_t)type,
        .flags = (uint16_t)flags,
        .id = id,
    };
    memcpy(writer->bytes, &header, sizeof header);
    return true;
}
