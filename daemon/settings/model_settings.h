/* daemon/settings/model_settings.h: how one model is to be served, whichever file said so. A
 * version has its own copy, which never changes, and in which the daemon's settings stand in for
 * what is unsaid. */
#pragma once
#include "daemon/settings/ports.h"
#include "daemon/settings/settings.h"
#include "daemon/vision/labels.h"

/* The listed versions if there are any, else the highest `latest` on disk. */
struct version_policy {
    size_t latest; /* SIZE_MAX for all */
    const int64_t *listed;
    size_t n_listed;
};

/* Random values, unless it says otherwise. */
struct warm_up_data {
    bool is_zero;
    const char *path; /* of a file whose first `file_bytes` are repeated to fill the input */
    size_t file_bytes;
};

/* One run before the version is ready: a shape for each input, in the model's order. */
struct warm_up {
    const struct shape *shapes;
    /* The rest is config.pbtxt's, whose samples must succeed. */
    const struct warm_up_data *data; /* likewise for each input, or NULL */
    int repeats;                     /* further runs */
    const char *place;               /* "path:line" */
};

struct padded_input {
    bool is_padded;
    _Alignas(8) uint8_t fill[8]; /* one element of the input's type */
};

/* Requests that differ only along `axis` of the padded inputs may merge. Those inputs are filled up
 * to the longest, and each request's outputs are cut back to the shapes that it has alone. */
struct padding {
    int axis;                          /* 0 if nothing is padded */
    const struct padded_input *inputs; /* in the model's order; each padded one varies on `axis` */
};

/* What becomes of a request that waits long. With {0} it fails after its own timeout. */
struct queue_policy {
    uint64_t timeout_ns;   /* unless 0, it replaces `max_queue_wait_ns`; requests may shorten it */
    bool ignores_timeouts; /* those of requests */
    bool delays_the_late;  /* it goes behind the others rather than fail */
};

struct level_policy {
    uint64_t level; /* of priority */
    struct queue_policy policy;
};

/* Joins an input or output of a step's model to a tensor of the ensemble. */
struct step_link {
    const char *port, *tensor;
};

/* Only the syntax is checked, and that no port is named twice: not how the steps fit together. */
struct ensemble_step {
    const char *model_name;
    int64_t model_version; /* -1 for the highest that is ready */
    const struct step_link *inputs, *outputs;
    size_t n_inputs, n_outputs;
    const char *place; /* "path:line", to put before a message */
};

struct model_settings {
    enum device_choice device; /* AUTO follows --device */
    int gpu;                   /* -1 for any; under DEVICE_AUTO only a preference */
    enum precision precision;

    int max_batch_rows;      /* 1 never merges */
    uint64_t batch_delay_ns; /* how long a request may be held for a fuller batch; 0 by default */
    int max_queue_length;
    uint64_t max_queue_wait_ns;
    struct queue_policy queue_policy;
    const int64_t *preferred_rows; /* ascending; a batch of such a size is not held any longer */
    size_t n_preferred_rows;
    uint64_t priority_levels, default_priority; /* both 0 unless config.pbtxt sets them */
    const struct level_policy *level_policies;  /* of two for one level, the later counts */
    size_t n_level_policies;
    struct padding padding;

    /* Those of config.pbtxt, if `input_terms` is set. Read a version's `ports` instead. */
    struct ports ports;
    const char *platform;       /* that config.pbtxt's clients expect in the metadata, or NULL */
    const char *model_filename; /* in a version's folder, or NULL for model.onnx or model.tflite */
    /* With any steps it is an ensemble, which has ports but no model file. */
    const struct ensemble_step *steps;
    size_t n_steps;

    const struct warm_up *warm_ups; /* with none, the service makes up a request of one row */
    size_t n_warm_ups;

    const struct labels *labels; /* NULL, or one for each output, in the model's order */
    const struct vision *vision; /* NULL unless the model has an input for images */

    struct version_policy versions;
    bool is_pinned;            /* loaded at once, and never evicted */
    uint64_t idle_lifetime_ns; /* 0 for ever */

    struct region memory; /* all that the pointers above lead to */
};

/* The settings of a model that has no file of them. `daemon` may be NULL, in tests. */
void model_settings_init(struct model_settings *settings, const struct settings *daemon);
void model_settings_clear(struct model_settings *settings);

/* The level that a request of that priority gets, or 0 for the service's default. */
uint64_t model_settings_level(const struct model_settings *settings, uint64_t priority);
const struct queue_policy *model_settings_policy(const struct model_settings *settings,
                                                 uint64_t priority);
/* How long a request with that priority and timeout, either of which may be 0, waits in line. */
uint64_t model_settings_wait_ns(const struct model_settings *settings, uint64_t priority,
                                uint64_t timeout_ns);
