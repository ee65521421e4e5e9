#include "engine/trim.h"

#include <string.h>

#include "base/checked.h"
#include "base/mem.h"
#include "engine/compiled.h"
#include "engine/cpu/run.h"
#include "kernels/wide.h"

/* Lengths are rounded up to this, which keeps the bindings few. */
enum { LENGTH_STEP = 16 };

bool trim_is_possible(const struct binding *binding)
{
    const struct model *model = binding->model;
    if (!model->tokens.is_proved)
        return false;
    const struct tensor *inputs = binding->plan.inputs;
    const struct shape *shape = &inputs[0].shape;
    for (size_t i = 0; i < model->info.n_inputs; i++)
        if (program_input_decides_shape(model->program, i) || !shape_equal(&inputs[i].shape, shape))
            return false;
    return shape->dims[0] > 0 && shape->dims[1] > LENGTH_STEP &&
           shape->dims[1] <= model->tokens.max_tokens;
}

static bool element_is(const struct tensor *mask, size_t row, size_t column, const void *number)
{
    size_t size = dtype_size(mask->dtype), index = row * (size_t)mask->shape.dims[1] + column;
    return memcmp((const char *)mask->data + index * size, number, size) == 0;
}

/* The columns up to the last that is not zero in some row. */
static size_t used_length(const struct tensor *mask)
{
    const union wide zero = {0};
    size_t length = 0;
    for (size_t row = 0; row < (size_t)mask->shape.dims[0]; row++) {
        size_t end = (size_t)mask->shape.dims[1];
        while (end > length && element_is(mask, row, end - 1, &zero))
            end--;
        length = end;
    }
    return length;
}

/* Other numbers may give any bias, and a wholly masked row attends to all of its padding. */
static bool is_plain_mask(const struct tensor *mask)
{
    union wide zero = {0}, one;
    wide_store(&one, mask->dtype, &(union wide){1}, DTYPE_I64, 1);
    for (size_t row = 0; row < (size_t)mask->shape.dims[0]; row++) {
        bool has_token = false;
        for (size_t column = 0; column < (size_t)mask->shape.dims[1]; column++) {
            if (element_is(mask, row, column, &one))
                has_token = true;
            else if (!element_is(mask, row, column, &zero))
                return false;
        }
        if (!has_token)
            return false;
    }
    return true;
}

static void copy_first_columns(const struct tensor *to, const struct tensor *from)
{
    size_t size = dtype_size(to->dtype);
    size_t to_bytes = (size_t)to->shape.dims[1] * size;
    size_t from_bytes = (size_t)from->shape.dims[1] * size;
    for (size_t row = 0; row < (size_t)to->shape.dims[0]; row++)
        memcpy((char *)to->data + row * to_bytes, (const char *)from->data + row * from_bytes,
               to_bytes);
}

/* Gives the inputs room in the arena, behind what the plan uses. */
static bool place_inputs(struct tensor *inputs, size_t count, const struct plan *plan,
                         struct arena *arena, struct error *err)
{
    size_t offsets[MAX_TOKEN_INPUTS], end = plan->arena_bytes;
    for (size_t i = 0; i < count; i++) {
        offsets[i] = round_up(end, MEM_ALIGNMENT);
        end = offsets[i] + tensor_bytes(&inputs[i]);
    }
    if (!arena_grow(arena, round_up(end, MEM_ALIGNMENT), err))
        return false;
    for (size_t i = 0; i < count; i++)
        inputs[i].data = arena->data + offsets[i];
    return true;
}

enum trim_result trim_run(const struct binding *binding, struct worker *worker,
                          const struct run *run, struct error *err)
{
    struct model *model = binding->model;
    size_t count = model->info.n_inputs, mask = model->tokens.mask_input;
    int64_t length = (int64_t)round_up(used_length(&run->inputs[mask]), LENGTH_STEP);
    if (length == 0 || length >= run->inputs[mask].shape.dims[1])
        return TRIM_DECLINED;

    struct tensor inputs[MAX_TOKEN_INPUTS];
    for (size_t i = 0; i < count; i++) {
        inputs[i] = (struct tensor){run->inputs[i].dtype, run->inputs[i].shape, NULL};
        inputs[i].shape.dims[1] = length;
    }
    struct error ignored; /* the whole run reports what is still wrong for it */
    OWNED(binding) *shorter = model_bind(model, inputs, &ignored);
    if (!shorter || !place_inputs(inputs, count, &shorter->plan, &worker->arena, &ignored))
        return TRIM_DECLINED;
    for (size_t i = 0; i < model->info.n_outputs; i++)
        if (!shape_equal(&shorter->plan.outputs[i].shape, &binding->plan.outputs[i].shape))
            return TRIM_DECLINED;

    /* The copy is what gets checked, as a client may change a mask in shared memory. */
    for (size_t i = 0; i < count; i++)
        copy_first_columns(&inputs[i], &run->inputs[i]);
    if (!is_plain_mask(&inputs[mask]))
        return TRIM_DECLINED;
    bool ran = cpu_run_plan(worker, &shorter->plan, inputs, run->outputs, NULL, err);
    return ran ? TRIM_RAN : TRIM_FAILED;
}

void trim_describe(const struct model *model, struct buffer *out)
{
    const struct tokens_proof *proof = &model->tokens;
    if (proof->is_proved)
        buffer_printf(out, "padding  skipped on the CPU, where %s ends in zeros\n",
                      model->info.inputs[proof->mask_input].name);
    else if (proof->obstacle[0])
        buffer_printf(out, "padding  computed: %s\n", proof->obstacle);
}
