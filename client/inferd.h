/* inferd.h: the client library of the inferd inference server. See libinferd(3).
 *
 * A client and all that was made from it belong to one thread at a time. The library starts no
 * threads, raises no signals, and keeps no state outside its handles.
 *
 * A time-out is in milliseconds, and a negative one never ends. A function that takes a client or a
 * request also takes the NULL of a failed inferd_*_new, and reports INFERD_NO_MEMORY. */
#ifndef INFERD_H
#define INFERD_H
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct inferd_client;
struct inferd_request;
struct inferd_region;
struct inferd_tensor;
struct inferd_finding;
struct inferd_list;
struct inferd_metadata;
struct inferd_status;

/* Errors are positive. A newer daemon may send ones that are not listed. */
enum inferd_code {
    INFERD_PENDING = -2, /* the request has no result yet */
    INFERD_MORE = -1,    /* a good piece of a stream, and not the last */
    INFERD_OK = 0,
    INFERD_INVALID = 1, /* the request is malformed, or does not fit the model */
    INFERD_UNSUPPORTED = 2,
    INFERD_NOT_FOUND = 3,   /* no such model or version */
    INFERD_TOO_LARGE = 4,   /* over a limit: trying again does not help */
    INFERD_UNAVAILABLE = 5, /* overloaded, loading or stopping: try again later */
    INFERD_NO_MEMORY = 6,
    INFERD_DEADLINE = 7, /* the time-out passed, or one of the daemon's own */
    INFERD_CANCELLED = 8,
    INFERD_IO = 9,
    INFERD_INTERNAL = 10,
    INFERD_REPLACED = 11,          /* by a newer request of the same feed */
    INFERD_UNAUTHENTICATED = 12,   /* the key is missing or unknown */
    INFERD_FORBIDDEN = 13,         /* the key may not do that */
    INFERD_UNSUPPORTED_MEDIA = 14, /* an image is not JPEG, PNG or WebP */
    INFERD_DISCONNECTED = 1000,    /* no daemon, or it went away; the next call connects again */
    INFERD_PROTOCOL = 1001         /* the peer sent nonsense; the next call connects again */
};

enum inferd_type {
    INFERD_BOOL = 1, /* one byte */
    INFERD_UINT8 = 2,
    INFERD_UINT16 = 3,
    INFERD_UINT32 = 4,
    INFERD_UINT64 = 5,
    INFERD_INT8 = 6,
    INFERD_INT16 = 7,
    INFERD_INT32 = 8,
    INFERD_INT64 = 9,
    INFERD_FP16 = 10,
    INFERD_FP32 = 11,
    INFERD_FP64 = 12,
    INFERD_BF16 = 13
};

const char *inferd_code_name(enum inferd_code code); /* "not_found" */
const char *inferd_type_name(enum inferd_type type); /* "FP32" */
size_t inferd_type_size(enum inferd_type type);      /* 0 if there is no such type */

/* Clients */

/* The address is "unix:PATH", "tcp:HOST:PORT", or NULL for the daemon's default socket. A client
 * connects whenever it has something to send and no connection. */
struct inferd_client *inferd_client_new(const char *address);
/* Also frees the client's remaining requests and regions. */
void inferd_client_free(struct inferd_client *client);
/* The API key to show over TCP, which is copied; NULL for none. A connection that is open is
 * closed, and the requests that await an answer on it end with INFERD_DISCONNECTED. */
enum inferd_code inferd_client_set_key(struct inferd_client *client, const char *key);
/* Why the last inferd_client_* or inferd_region_new call that failed did so. */
const char *inferd_client_error(const struct inferd_client *client);

/* Does the client's I/O, and hands over the next result of any submitted request. Returns NULL if
 * none comes in time, or at once if no request is pending. A time-out of 0 never blocks. */
struct inferd_request *inferd_client_next(struct inferd_client *client, int timeout_ms);
/* A descriptor for an event loop, or -1. It stays the same across reconnections, and is readable
 * while inferd_client_next has work to do. Do not read or close it. */
int inferd_client_fd(struct inferd_client *client);

/* Requests
 *
 * A request keeps its settings, and can be submitted again and again. The setters refuse a pending
 * request. Their other errors are reported again by the next submission, so one check will do. */

struct inferd_request *inferd_request_new(struct inferd_client *client, const char *model);
/* Cancels it if it is pending. */
void inferd_request_free(struct inferd_request *request);

/* Adds or replaces an input. The elements are row-major, and are not copied: leave them alone while
 * the request is pending. If they lie in a region, the daemon reads them there. */
enum inferd_code inferd_request_set_input(struct inferd_request *request, const char *name,
                                          enum inferd_type type, int rank, const int64_t *shape,
                                          const void *data);
/* Once this is used, results hold only the outputs named, in the order that they were first named.
 * `room` is a buffer for the elements, or NULL to leave them in the library's memory. If it lies in
 * a region, the daemon writes them there. */
enum inferd_code inferd_request_set_output(struct inferd_request *request, const char *name,
                                           void *room, size_t room_bytes);

/* Each option starts as 0. */
enum inferd_option {
    INFERD_OPTION_MODEL_VERSION = 1, /* 0 for the highest */
    INFERD_OPTION_PRIORITY = 2,      /* 1 goes first; 0 stands for 100 */
    INFERD_OPTION_FEED = 3,          /* if not 0, replaces a waiting request of the same feed */
    INFERD_OPTION_STREAM = 4,        /* 1 for results in pieces, as they are computed */
    INFERD_OPTION_PIECE_ROWS = 5,    /* the most rows of a piece; 0 for the daemon's choice */
    INFERD_OPTION_TOP = 6,           /* the most findings; 0 for 5 classes, or 100 boxes */
    INFERD_OPTION_THRESHOLD_PPM = 7  /* a box's least score, in millionths; 0 for the default */
};
enum inferd_code inferd_request_set_option(struct inferd_request *request,
                                           enum inferd_option option, uint64_t value);

/* A pointer for the caller's own use. */
void inferd_request_set_context(struct inferd_request *request, void *context);
void *inferd_request_context(const struct inferd_request *request);

/* Submits the request and waits for its first result. */
enum inferd_code inferd_request_run(struct inferd_request *request, int timeout_ms);

/* A flag of inferd_request_submit: more requests follow, so save a system call. The request is sent
 * with the next that lacks the flag, or when the client runs out of results to hand over. */
#define INFERD_SUBMIT_HOLD 1U

/* Never blocks. After INFERD_OK the request is pending, until inferd_client_next or
 * inferd_request_wait hands over its last result, which is INFERD_DEADLINE if the time-out comes
 * first. In a stream the time-out applies to each piece. */
enum inferd_code inferd_request_submit(struct inferd_request *request, int timeout_ms,
                                       unsigned flags);
/* Hands over this request's next result. Those of others keep for later. */
enum inferd_code inferd_request_wait(struct inferd_request *request);
/* The request stays pending, and ends with INFERD_CANCELLED unless its answer wins the race. */
void inferd_request_cancel(struct inferd_request *request);

/* The result that was last handed over. Its tensors last until the next is, so an output without a
 * room of its own can serve as an input of the same request. */
enum inferd_code inferd_request_code(const struct inferd_request *request);
const char *inferd_request_error(const struct inferd_request *request); /* "" if there is none */
/* NULL past the last one, and after an error. */
const struct inferd_tensor *inferd_request_output(const struct inferd_request *request,
                                                  size_t index);
uint64_t inferd_request_model_version(const struct inferd_request *request);
/* Which rows of the input a piece of a stream answers. */
uint64_t inferd_request_first_row(const struct inferd_request *request);
uint64_t inferd_request_rows(const struct inferd_request *request);

/* Images: JPEG, PNG or WebP files, which the daemon decodes and prepares for the model. */

/* These requests take one image and no tensors, and give findings: classes, or boxes with their
 * classes. All else is as for other requests. */
struct inferd_request *inferd_request_new_classify(struct inferd_client *client, const char *model);
struct inferd_request *inferd_request_new_detect(struct inferd_client *client, const char *model);

/* Adds or replaces an image. `name` is the input that it is for, or NULL to classify or detect. The
 * file's bytes are not copied: leave them alone while the request is pending. */
enum inferd_code inferd_request_set_image(struct inferd_request *request, const char *name,
                                          const void *bytes, size_t size_bytes);

/* The best first. NULL past the last one, and after an error. They last as tensors do. */
const struct inferd_finding *inferd_request_finding(const struct inferd_request *request,
                                                    size_t index);
/* The size of the image that the findings are of, once it is upright. */
uint64_t inferd_request_image_width(const struct inferd_request *request);
uint64_t inferd_request_image_height(const struct inferd_request *request);

uint64_t inferd_finding_index(const struct inferd_finding *finding);    /* of its class */
const char *inferd_finding_label(const struct inferd_finding *finding); /* "" if it has none */
float inferd_finding_score(const struct inferd_finding *finding);       /* from 0 to 1 */
/* Left, top, right and bottom, in the upright image's pixels. Zeros for a class. */
const float *inferd_finding_box(const struct inferd_finding *finding);

/* Tensors. In metadata they have no data, a size of -1 stands for any, and so does a rank of -1. */

const char *inferd_tensor_name(const struct inferd_tensor *tensor);
enum inferd_type inferd_tensor_type(const struct inferd_tensor *tensor);
int inferd_tensor_rank(const struct inferd_tensor *tensor);
const int64_t *inferd_tensor_shape(const struct inferd_tensor *tensor);
const void *inferd_tensor_data(const struct inferd_tensor *tensor);
size_t inferd_tensor_bytes(const struct inferd_tensor *tensor);

/* Regions: memory that is shared with the daemon, again after each reconnection. Over TCP they are
 * ordinary memory. A client can have 64. */

/* Zeroed, and aligned to a page. NULL on failure. */
struct inferd_region *inferd_region_new(struct inferd_client *client, size_t size_bytes);
/* Not while a request that uses it is pending. */
void inferd_region_free(struct inferd_region *region);
void *inferd_region_data(const struct inferd_region *region);

/* Models and the server. These calls block. What they store is NULL on failure, and otherwise the
 * caller's to free, before or after the client. */

enum inferd_code inferd_client_load(struct inferd_client *client, const char *model,
                                    int timeout_ms);
enum inferd_code inferd_client_unload(struct inferd_client *client, const char *model,
                                      int timeout_ms);

enum inferd_code inferd_client_list(struct inferd_client *client, int timeout_ms,
                                    struct inferd_list **list);
void inferd_list_free(struct inferd_list *list);
/* These give NULL or 0 past the last model. A state is "READY", "LOADING", "UNAVAILABLE", or "" for
 * a model that was never loaded. */
const char *inferd_list_name(const struct inferd_list *list, size_t index);
uint64_t inferd_list_version(const struct inferd_list *list, size_t index);
const char *inferd_list_state(const struct inferd_list *list, size_t index);
const char *inferd_list_reason(const struct inferd_list *list, size_t index);

/* A version of 0 asks for the highest. */
enum inferd_code inferd_client_metadata(struct inferd_client *client, const char *model,
                                        uint64_t version, int timeout_ms,
                                        struct inferd_metadata **metadata);
void inferd_metadata_free(struct inferd_metadata *metadata);
uint64_t inferd_metadata_version(const struct inferd_metadata *metadata);
const char *inferd_metadata_platform(const struct inferd_metadata *metadata);
/* NULL past the last one. */
const struct inferd_tensor *inferd_metadata_input(const struct inferd_metadata *metadata,
                                                  size_t index);
const struct inferd_tensor *inferd_metadata_output(const struct inferd_metadata *metadata,
                                                   size_t index);

/* A model of NULL asks about all. */
enum inferd_code inferd_client_status(struct inferd_client *client, const char *model,
                                      int timeout_ms, struct inferd_status **status);
void inferd_status_free(struct inferd_status *status);
int inferd_status_ready(const struct inferd_status *status); /* whether the server is */
/* The statistics, as the HTTP API gives them. */
const char *inferd_status_json(const struct inferd_status *status);

#ifdef __cplusplus
}
#endif
#endif
