/* protocol/frame.h: the frames of docs/socket-protocol.md, for both ends of a connection. Nothing
 * here allocates, keeps state or needs more than libc. */
#pragma once
#include "base/error.h"
#include "base/tensor.h"

enum {
    FRAME_PROTOCOL = 1,
    FRAME_HEADER_BYTES = 24,
    FRAME_ALIGNMENT = 64,          /* of heads, frames and inline tensors */
    FRAME_MAX_CALL_HEAD = 1 << 20, /* of a frame that a client sends */
    FRAME_PPM = 1000000,           /* a threshold of 1 */
};

/* A reply has the type of its call, or FRAME_ERROR. */
enum frame_type {
    FRAME_HELLO = 1,
    FRAME_ERROR,
    FRAME_INFER,
    FRAME_CANCEL,
    FRAME_ADD_REGION,
    FRAME_DROP_REGION,
    FRAME_LIST,
    FRAME_METADATA,
    FRAME_STATUS,
    FRAME_LOAD,
    FRAME_UNLOAD,
    FRAME_CLASSIFY,
    FRAME_DETECT,
};

static inline bool frame_asks_about_image(int type)
{
    return type == FRAME_CLASSIFY || type == FRAME_DETECT;
}

enum frame_flag {
    FRAME_STREAM = 1, /* in a call: answer in pieces */
    FRAME_MORE = 2,   /* in a reply: another follows for this id */
};

enum field_tag {
    /* Numbers. One that is absent reads as 0. */
    FIELD_PROTOCOL = 1,
    FIELD_MAX_FRAME_BYTES,
    FIELD_MAX_IN_FLIGHT,
    FIELD_CODE,
    FIELD_MODEL_VERSION,
    FIELD_TIMEOUT_US,
    FIELD_PRIORITY,
    FIELD_FEED,
    FIELD_FIRST_ROW,
    FIELD_ROWS,
    FIELD_TOTAL_ROWS,
    FIELD_REGION,
    FIELD_READY,
    FIELD_TOP,
    FIELD_THRESHOLD_PPM,
    FIELD_WIDTH,
    FIELD_HEIGHT,
    FIELD_NUMBERS_END,
    /* Texts. */
    FIELD_SOFTWARE = 256,
    FIELD_MESSAGE,
    FIELD_MODEL,
    FIELD_PLATFORM,
    FIELD_JSON,
    FIELD_KEY,
    FIELD_TEXTS_END,
    /* Records, which may repeat. */
    FIELD_INPUT = 512,
    FIELD_OUTPUT,
    FIELD_ENTRY,
    FIELD_IMAGE, /* a file's bytes, as a tensor */
    FIELD_FINDING,
};

struct frame_tensor {
    const char *name;
    enum dtype dtype;   /* DTYPE_NONE in an output that a call asks for */
    struct shape shape; /* in metadata, a size may be -1 and the rank RANK_UNKNOWN */
    uint32_t region;    /* 0 if the elements are in the frame */
    uint64_t offset;    /* from the start of the region, or of the frame's data */
    uint64_t size_bytes;
};

/* One model of a list. */
struct frame_entry {
    const char *name, *state, *reason; /* the last two may be empty */
    uint64_t version;                  /* 0 if there is none */
};

/* A class of an image, or a thing in it. */
struct frame_finding {
    uint64_t index;
    float score;
    float box[4];      /* left, top, right, bottom; zeros for a class */
    const char *label; /* may be empty */
};

/* A parsed head. Its pointers point into the bytes that it was parsed from. */
struct frame {
    uint64_t size_bytes; /* of the head and the data */
    size_t head_bytes;
    uint16_t type, flags;
    uint64_t id;

    const uint8_t *head;
    uint64_t numbers[FIELD_NUMBERS_END]; /* by tag */
    const char *texts[FIELD_TEXTS_END - FIELD_SOFTWARE];
    size_t n_inputs, n_outputs, n_entries, n_images, n_findings;
};

enum frame_verdict {
    FRAME_SHORT,   /* parse again once `head_bytes` have arrived */
    FRAME_PARSED,  /* its data may be yet to come */
    FRAME_REFUSED, /* its header is good, so the next frame can be found; `err` says the rest */
    FRAME_BROKEN,  /* framing is lost */
};

/* Parses the head at the start of `bytes`, which need no alignment. Once it is FRAME_PARSED, every
 * text is UTF-8, and each tensor that FRAME_INFER carries has a valid shape and the size that goes
 * with it, and if inline is aligned and lies within the data. So does each image, which is always
 * inline. Unknown types and flags pass. */
enum frame_verdict frame_parse(const void *bytes, size_t available, struct frame *frame,
                               struct error *err);

/* NULL if it is absent. */
static inline const char *frame_text(const struct frame *frame, enum field_tag tag)
{
    return frame->texts[tag - FIELD_SOFTWARE];
}

/* These walk the records of a parsed frame. Start with a cursor of 0. */
bool frame_next_tensor(const struct frame *frame, enum field_tag tag, size_t *cursor,
                       struct frame_tensor *tensor);
bool frame_next_entry(const struct frame *frame, size_t *cursor, struct frame_entry *entry);
bool frame_next_finding(const struct frame *frame, size_t *cursor, struct frame_finding *finding);

/* Writes a head, or like snprintf measures one that does not fit. Start from {.bytes, .capacity}.
 * Bytes of a text that are not UTF-8 are written as '?'. */
struct frame_writer {
    void *bytes;
    size_t capacity;
    size_t head_bytes;
    uint64_t data_bytes;
};

void frame_begin(struct frame_writer *writer);
/* Zero and NULL are left out. */
void frame_put_number(struct frame_writer *writer, enum field_tag tag, uint64_t number);
void frame_put_text(struct frame_writer *writer, enum field_tag tag, const char *text);
/* Ignores the offset of an inline tensor, and gives it the next place in the data. */
void frame_put_tensor(struct frame_writer *writer, enum field_tag tag,
                      const struct frame_tensor *tensor);
void frame_put_entry(struct frame_writer *writer, const struct frame_entry *entry);
void frame_put_finding(struct frame_writer *writer, const struct frame_finding *finding);
/* Says whether the head fitted; `head_bytes` is its size either way. Send it, and then the elements
 * of each inline tensor in the order that they were put, each followed by its frame_padding. */
bool frame_end(struct frame_writer *writer, enum frame_type type, unsigned flags, uint64_t id);

static inline size_t frame_padding(uint64_t size_bytes)
{
    return (size_t)(-size_bytes % FRAME_ALIGNMENT);
}
