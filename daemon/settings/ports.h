/* daemon/settings/ports.h: a model's inputs and outputs as clients see them. A config.pbtxt may
 * reorder, narrow and reshape the engine's, and hide outputs; an ensemble has no others. */
#pragma once
#include "engine/model.h"

/* These have Triton's numbers. */
enum image_format { IMAGE_FORMAT_NONE, IMAGE_FORMAT_NHWC, IMAGE_FORMAT_NCHW };

struct port_terms {
    size_t index; /* among the engine's ports of that side; in an ensemble, its own place */
    bool is_reshaped;
    struct shape inner_shape; /* if so, the engine's: its -1s stand for the port's, in order */
    bool is_optional;
    enum image_format format;
    const char *label_filename; /* an output's, beside config.pbtxt; or NULL */
};

/* Shapes include the batch. Every input of the engine is here, though perhaps not every output. */
struct ports {
    size_t n_inputs, n_outputs;
    const struct port *inputs, *outputs;
    /* One for each port, or NULL if the ports are the engine's own. See ports_input_terms. */
    const struct port_terms *input_terms, *output_terms;
    /* Above 0, all inputs of a request have the same first size, from 1 up to this. */
    int max_batch_size;
    bool has_implied_batch; /* config.pbtxt names none, but Triton would have found one */
};

static inline bool ports_have_batch(const struct ports *ports)
{
    return ports->max_batch_size || ports->has_implied_batch;
}

struct ports ports_of_model(const struct model_info *info);
/* `port` is one of `ports`. */
struct port_terms ports_input_terms(const struct ports *ports, const struct port *port);
struct port_terms ports_output_terms(const struct ports *ports, const struct port *port);

/* The size that all inputs and outputs begin with. 0 if they differ, or either side has none. */
int64_t ports_first_size(const struct ports *ports);

/* Checks the shape that a client gave an input, and turns it into the engine's. */
bool ports_take_input(const struct ports *ports, const struct port *port, struct shape *shape,
                      struct error *err);
/* Checks a complete set of inputs, in the engine's order, against `max_batch_size`. */
bool ports_check_batch(const struct ports *ports, const struct tensor *inputs, struct error *err);
/* Turns the shape that the engine gave an output into the client's. */
bool ports_give_output(const struct ports *ports, const struct port *port, struct shape *shape,
                       struct error *err);

/* For messages: "'a', 'b'", or "none". */
struct port_names {
    char text[1024];
};
struct port_names ports_names(const struct port *ports, size_t count);

/* Whether a shape is one of those that a pattern with -1s, or of RANK_UNKNOWN, allows. */
bool ports_shape_fits(const struct shape *pattern, const struct shape *shape);
