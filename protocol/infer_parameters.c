#include "protocol/infer_parameters.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "base/clock.h"

static bool is_named(const struct parameter *parameter, const char *key)
{
    return strcmp(parameter->key, key) == 0;
}

static bool read_flag(const struct parameter *parameter, bool *flag, struct error *err)
{
    if (parameter->kind != PARAMETER_BOOL)
        return error_set(err, ERROR_INVALID, "\"%s\" must be a boolean", parameter->key);
    *flag = parameter->flag;
    return true;
}

static bool read_count(const struct parameter *p, uint64_t *count, struct error *err)
{
    if (p->kind == PARAMETER_UINT)
        *count = p->unsigned_number;
    else if (p->kind == PARAMETER_INT && p->signed_number >= 0)
        *count = (uint64_t)p->signed_number;
    else if (p->kind == PARAMETER_REAL && p->real >= 0 && p->real == floor(p->real))
        *count = (uint64_t)fmin(p->real, MAX_EXACT_COUNT);
    else
        return error_set(err, ERROR_INVALID, "\"%s\" must be a whole number, 0 or more", p->key);
    return true;
}

/* Zero, false and the empty string are how clients say that they do not use a feature. */
static bool is_in_use(const struct parameter *parameter)
{
    switch (parameter->kind) {
    case PARAMETER_BOOL:
        return parameter->flag;
    case PARAMETER_INT:
        return parameter->signed_number != 0;
    case PARAMETER_UINT:
        return parameter->unsigned_number != 0;
    case PARAMETER_REAL:
        return parameter->real != 0;
    case PARAMETER_TEXT:
        return parameter->text[0] != '\0';
    default:
        return true;
    }
}

/* For a parameter that means nothing where it stands. */
static bool check_harmless(const struct parameter *parameter, struct error *err)
{
    if (!is_in_use(parameter))
        return true;
    if (is_named(parameter, "classification"))
        return error_set(err, ERROR_INVALID, "parameter \"classification\" belongs to an output");
    if (is_named(parameter, "shared_memory_region"))
        return error_set(err, ERROR_INVALID,
                         "parameter \"shared_memory_region\" belongs to an input or an output");
    return true;
}

bool call_parameters_take(struct call_parameters *call, const struct parameter *parameter,
                          struct error *err)
{
    if (is_named(parameter, "priority"))
        return read_count(parameter, &call->priority, err);
    if (is_named(parameter, "timeout"))
        return read_count(parameter, &call->timeout_us, err);
    if (is_named(parameter, "binary_data_output"))
        return read_flag(parameter, &call->binary_outputs, err);
    return check_harmless(parameter, err);
}

static bool take_place(struct shm_place *place, const struct parameter *parameter,
                       struct error *err)
{
    if (is_named(parameter, "shared_memory_offset"))
        return read_count(parameter, &place->offset, err);
    if (is_named(parameter, "shared_memory_byte_size")) {
        place->has_size = true;
        return read_count(parameter, &place->size_bytes, err);
    }
    if (!is_named(parameter, "shared_memory_region") || !is_in_use(parameter))
        return check_harmless(parameter, err);
    if (parameter->kind != PARAMETER_TEXT)
        return error_set(err, ERROR_INVALID, "\"%s\" must be a string", parameter->key);
    place->region = parameter->text;
    return true;
}

bool input_parameters_take(struct tensor_parameters *input, const struct parameter *parameter,
                           struct error *err)
{
    if (!is_named(parameter, "binary_data_size"))
        return take_place(&input->shm, parameter, err);
    input->has_binary_size = true;
    return read_count(parameter, &input->binary_size, err);
}

bool output_parameters_take(struct tensor_parameters *output, const struct parameter *parameter,
                            struct error *err)
{
    if (is_named(parameter, "classification") && is_in_use(parameter))
        return read_count(parameter, &output->classes, err);
    if (!is_named(parameter, "binary_data"))
        return take_place(&output->shm, parameter, err);
    output->has_binary = true;
    return read_flag(parameter, &output->binary, err);
}

uint64_t call_parameters_timeout_ns(const struct call_parameters *call)
{
    uint64_t timeout_ns;
    return checked_mul(call->timeout_us, NS_PER_US, &timeout_ns) ? timeout_ns : UINT64_MAX;
}
