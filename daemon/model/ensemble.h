/* daemon/model/ensemble.h: an ensemble's steps, checked and joined to the versions that run them.
 *
 * It never changes, and holds references to those members. When one is replaced, the ensemble's
 * version gets a new one of these, and a request that has begun ends on the old. */
#pragma once
#include "daemon/model/version.h"

/* Steps count those of nested ensembles, once for each use. */
enum { MAX_ENSEMBLE_DEPTH = 8, MAX_ENSEMBLE_STEPS = 1024 };

/* What is known of a tensor where it is made, or wanted where it is read. */
struct tensor_form {
    enum dtype dtype;
    struct shape shape;
    bool is_batched; /* its first size is a batch */
};

/* A tensor that is handed on. The ensemble's inputs come first, in the order of its ports. */
struct ensemble_tensor {
    const char *name;
    struct tensor_form form;
    const struct ensemble_step *maker; /* NULL for an input */
    const struct labels *labels;       /* the maker's, or NULL */
};

/* Where a tensor meets a port. */
struct joint {
    const char *port;
    size_t tensor;
    struct tensor_form form; /* the port's */
    bool inherits_labels;    /* for the ensemble's outputs */
};

struct joined_step {
    const struct ensemble_step *written;
    struct version *member;
    struct ensemble *inner;         /* the member's steps at the time, if it is an ensemble */
    struct joint *inputs, *outputs; /* as many as are written */
    bool is_always_needed;          /* whichever outputs a request wants */
};

struct ensemble {
    struct joined_step *steps; /* each comes after those that it reads from */
    struct ensemble_tensor *tensors;
    struct joint *outputs; /* in the order of the version's ports */
    size_t n_steps, n_tensors;
    atomic_size_t references;
    struct region memory;
};

/* `members` has one for each step of the version's settings, which the result borrows. The first
 * time, outputs without labels get their makers'; later it fails if those have changed. */
struct ensemble *ensemble_new(struct version *version, struct version *const *members,
                              struct error *err);
struct ensemble *ensemble_retain(struct ensemble *ensemble);
/* Drops a reference. */
void ensemble_free(struct ensemble *ensemble);
DEFINE_OWNED(ensemble);

/* Two faults of ensemble_new, for those who meet them on their way to the members. */
bool ensemble_refuse_itself(const char *name, struct error *err);
bool ensemble_refuse_depth(struct error *err);
/* Marks the steps that the marked tensors need, and the tensors that those steps read. */
void ensemble_mark_needed(const struct ensemble *ensemble, bool *tensors, bool *steps);
/* Between a model that batches and one that does not, adds or drops a batch of 1 if the shape would
 * not fit otherwise. Returns whether it may fit now. */
bool ensemble_adapt_shape(struct shape *shape, bool is_batched, const struct tensor_form *wanted);

/* Puts "config.pbtxt:12: step 2 (model 'x'): " before the message. Yields false. */
bool ensemble_blame(const struct model_settings *settings, const struct ensemble_step *step,
                    struct error *err);
/* Says that the step's model does not serve the version that the step names. Yields false. */
bool ensemble_refuse_version(const struct model_settings *settings,
                             const struct ensemble_step *step, struct error *err);
