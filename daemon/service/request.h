/* daemon/service/request.h: one inference and its reply, whatever transport they travel by.
 *
 * A front end gets a request from service_open, names its inputs and the outputs that it wants, and
 * hands it to service_submit. Messages lack the model's name until they are in the reply. */
#pragma once
#include "base/region.h"
#include "daemon/model/version.h"
#include "daemon/service/shm.h"
#include "daemon/vision/findings.h"
#include "protocol/byte_strings.h"

struct reply_output {
    const struct port *port; /* one of the version's */
    const char *name;        /* the port's, or its alias if the client used that */
    struct tensor tensor;    /* the request owns the data, unless it lies in the room */
    struct room {
        char *data; /* NULL unless the client said where it goes */
        size_t size_bytes;
    } room;

    /* See request_wire.h. */
    uint64_t n_classes; /* how many of each row were asked for, or 0 */
    struct wire_tensor classes;
    struct shm_span shared;
};

/* An input that is not a tensor yet: see request_wire.h. */
struct source {
    const struct port *port;      /* NULL if there is no such source */
    enum dtype dtype;             /* DTYPE_NONE for BYTES */
    struct string_tensor strings; /* only the shape, while they are raw or if there are none */
    struct byte_string raw;
    struct shm_span shared;
    void *memory; /* what was read from there */
};

struct reply {
    struct error error;           /* ERROR_NONE if all went well */
    struct reply_output *outputs; /* those that were wanted, in that order; else all */
    size_t n_outputs;
    struct findings findings; /* after photo_ask; the request owns them */
};

struct request {
    /* The front end's to set. */
    uint64_t timeout_ns; /* the longest wait in the queue; 0 for the default */
    uint64_t priority;   /* 1 goes first; 0 for the default */
    /* The client can still write to the inputs, or they hold bools that are not 0 or 1. */
    bool has_raw_inputs;
    /* Optional: the submitting thread's own, on which a request of a few microseconds may run. */
    struct worker *worker;
    /* Optional, and called before `done`: `held_bytes` is now known. */
    void (*bound)(struct request *request);
    void (*done)(struct request *request);
    void *context;

    struct version *version;
    struct reply reply;
    /* For its outputs (a guess, if only the run can tell) and copies of inputs. */
    size_t held_bytes;

    /* The service's own. */
    struct tensor *inputs;        /* in the model's order */
    void **output_data;           /* likewise */
    struct reply_output **wanted; /* likewise: the reply's for each, or NULL */
    struct source *sources;       /* one for each of the version's input ports, or NULL */
    struct binding *binding;      /* an ensemble has none, */
    struct pipeline *pipeline;    /* but this */
    struct ensemble *inner; /* for a step that is an ensemble: the steps that the whole knows */
    bool is_step;           /* of an ensemble, so each output has memory of its own */
    struct photo *photo;    /* after photo_ask */
    struct {
        struct list link;
        uint64_t deadline_ns, priority;
        void (*then)(struct request *request);
        bool is_waiting;
    } decoding; /* of its images, under the service's lock */
    void *output_memory;
    struct region copies; /* stand-ins for memory that the client can write */
    size_t first_row;     /* of a stream's piece */
    struct budget *budget;
    size_t charged_bytes;
    struct service *service;
    uint64_t client;
    struct feed feed;
    struct runner *runner; /* while it runs */
    struct ticket ticket;
    uint64_t brevity_key;
    struct task task;
    atomic_bool cancelled, stop; /* the latter ends a run that it has to itself */
    bool has_fetched_inputs;     /* from their sources */
    bool has_complete_inputs;    /* all are there, and copied if they must be */
    bool must_displace;          /* it was admitted to memory that another request has to give up */
    atomic_bool is_abandoned;    /* answered while a stuck thread holds it, so never freed */
    uint64_t opened_ns, queued_ns, started_ns;
    struct run_times times;
};

struct request *request_new(struct version *version, struct budget *budget, struct error *err);
/* Not between service_submit and `done`. */
void request_free(struct request *request);
DEFINE_OWNED(request);

/* The tensor's data is borrowed until `done`. */
bool request_set_input(struct request *request, const char *name, const struct tensor *tensor,
                       struct error *err);
bool request_want_output(struct request *request, const char *name, struct error *err);
/* Likewise, and has it written to memory that is borrowed until `done`. Set the inputs first. */
bool request_want_output_in(struct request *request, const char *name, struct room room,
                            struct error *err);
/* For a piece of a stream, which wants none as yet. */
void request_want_outputs_of(struct request *request, const struct request *whole);

/* The rest is for the service. */

/* The port of that name or alias. */
const struct port *request_find_input(const struct request *request, const char *name,
                                      struct error *err);
/* For a request that wants none as yet. */
void request_want_all_outputs(struct request *request);
/* The place of a reply's output among the engine's, and so in `output_data`. */
size_t request_output_index(const struct request *request, const struct reply_output *output);
/* Whether the shapes of a bound request's outputs are known before it runs. */
bool request_knows_outputs(const struct request *request);
/* The charge lasts as long as the request. */
bool request_charge(struct request *request, size_t size_bytes, struct error *err);
/* Zeroed memory, charged to the budget, that lasts as long as the request. */
void *request_allocate(struct request *request, size_t size_bytes, struct error *err);
/* Aligned memory, not zeroed, which the caller frees. Its charge lasts as long as the request. */
void *request_allocate_tensor(struct request *request, size_t size_bytes, struct error *err);

static inline struct request *request_of_ticket(const struct ticket *ticket)
{
    return CONTAINER_OF(ticket, struct request, ticket);
}
