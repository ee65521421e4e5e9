#include "daemon/net/filling.h"

#include "daemon/service/request_wire.h"

static bool set_input(struct request *request, const struct infer_input *input, struct error *err)
{
    const struct tensor *tensor = &input->tensor;
    if (input->shm.region)
        return request_set_shared_input(request, input->name, tensor->dtype, &tensor->shape,
                                        &input->shm, err);
    if (input->items)
        return request_set_strings(request, input->name,
                                   &(struct string_tensor){tensor->shape, input->items}, err);
    if (tensor->dtype == DTYPE_NONE)
        return request_set_raw_strings(request, input->name, &tensor->shape, input->raw, err);
    request->has_raw_inputs |= input->has_unchecked_bools;
    return request_set_input(request, input->name, tensor, err);
}

bool filling_set_inputs(struct request *request, const struct infer_input *inputs, size_t count,
                        struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!set_input(request, &inputs[i], err))
            return false;
    return true;
}

bool filling_want_outputs(struct request *request, const struct infer_wanted *outputs, size_t count,
                          struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!request_want_output_as(request, outputs[i].name, &outputs[i].parameters, err))
            return false;
    return true;
}
