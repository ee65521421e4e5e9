#include "tests/cuda/general_case.h"

#include <algorithm>
#include <memory>
#include <string>

extern "C" {
#include "engine/ir/evaluate.h"
#include "kernels/kernels.h"
}

namespace
{

shape shape_of(const Dims &dims)
{
    shape result = {(int)dims.size(), {}};
    std::copy(dims.begin(), dims.end(), result.dims);
    return result;
}

tensor tensor_of(Operand &x)
{
    return {x.dtype, shape_of(x.dims), x.dtype == DTYPE_NONE ? nullptr : x.bytes.data()};
}

Operand blank_operand(enum dtype dtype, const Dims &dims)
{
    Operand x = {dtype, dims, {}};
    x.bytes.reserve(1); /* so that even an empty one has an address */
    x.bytes.resize(x.count() * dtype_size(dtype));
    return x;
}

/* Between f32 and the type that floats are stored as. Other operands stay. */
Operand stored_as(enum dtype floats, Operand x)
{
    if (x.dtype != DTYPE_F32 || floats == DTYPE_F32)
        return x;
    std::vector<__half> halves(x.as<float>(), x.as<float>() + x.count());
    std::copy(halves.begin(), halves.end(), x.as<float>());
    return operand_of(DTYPE_F16, x.dims, halves);
}

float float_at(Operand &x, size_t index)
{
    return x.dtype == DTYPE_F16 ? (float)x.as<__half>()[index] : x.as<float>()[index];
}

class Comparison
{
  public:
    Comparison(const op *operation, const void *attrs, std::vector<Operand> given,
               Expectation wanted);
    void run();

  private:
    const cuda_op *find_op(enum dtype floats);
    bool is_on_host(size_t index) const;
    tensor upload(const Operand &x);
    void place_operands();
    void prepare();
    bool launch();
    void check_output(size_t index, Operand want);
    [[noreturn]] void fail(const std::string &what);

    Expectation expectation;
    std::vector<Operand> inputs;
    error err = {};
    std::unique_ptr<graph, void (*)(graph *)> model{graph_new("test", &err), graph_free};
    const node *subject = nullptr;
    const cuda_op *gpu_op = nullptr;
    cuda_device device = {};
    cuda_step step = {};
    std::unique_ptr<void, void (*)(void *)> prepared_host{nullptr, free};
    std::vector<tensor> in, out;
    std::vector<std::unique_ptr<DeviceArray<uint8_t>>> memory;
    std::vector<DeviceArray<uint8_t> *> output_memory;
};

Comparison::Comparison(const op *operation, const void *attrs, std::vector<Operand> given,
                       Expectation wanted)
    : expectation(wanted), inputs(std::move(given))
{
    if (operation->max_inputs != ANY_NUMBER)
        inputs.resize(operation->max_inputs);
    std::vector<value *> values(inputs.size());
    for (size_t i = 0; i < inputs.size(); i++) {
        inputs[i].bytes.reserve(1);
        tensor x = tensor_of(inputs[i]);
        std::string name = "x" + std::to_string(i);
        if (x.dtype != DTYPE_NONE)
            values[i] =
                inputs[i].is_constant || op_input_in(operation->deciding_inputs, i)
                    ? graph_constant(model.get(), x.dtype, &x.shape, x.data)
                    : graph_add_input(model.get(), name.c_str(), x.dtype, &x.shape, nullptr);
    }
    subject = graph_add_node(model.get(), operation, attrs, values.data(), values.size(),
                             expectation.n_outputs);
    if (!subject)
        fail(model->error.message);
}

void Comparison::fail(const std::string &what)
{
    std::string context;
    for (Operand &x : inputs) {
        shape dims = shape_of(x.dims);
        if (x.dtype != DTYPE_NONE)
            context += std::string(" ") + dtype_name(x.dtype) + shape_text(&dims).text;
    }
    test_fail(__FILE__, __LINE__, "%s, for%s with floats as %s", what.c_str(), context.c_str(),
              dtype_name(step.floats));
}

const cuda_op *Comparison::find_op(enum dtype floats)
{
    step.floats = floats;
    step.precision = floats == DTYPE_F16 ? PRECISION_FP16 : PRECISION_FP32;
    cuda_node question = {};
    question.node = subject;
    question.device = &device;
    question.precision = step.precision;
    question.floats = floats;
    for (const cuda_op *const *table : {cuda_general_ops, cuda_matrix_ops})
        for (const cuda_op *const *candidate = table; *candidate; candidate++)
            if (strcmp((*candidate)->name, subject->op->name) == 0 &&
                (*candidate)->supports(&question))
                return *candidate;
    return nullptr;
}

bool Comparison::is_on_host(size_t index) const
{
    return op_input_in(subject->op->deciding_inputs | gpu_op->host_inputs, index);
}

/* The tensor ends with its memory, and may start some elements into it. */
tensor Comparison::upload(const Operand &x)
{
    bool is_shifted = expectation.layout == Layout::ANY && one_in(6);
    size_t offset = is_shifted ? dtype_size(x.dtype) * test_random_int(1, 3) : 0;
    std::vector<uint8_t> bytes(offset, 0xff);
    bytes.insert(bytes.end(), x.bytes.begin(), x.bytes.end());
    memory.push_back(std::make_unique<DeviceArray<uint8_t>>(bytes));
    return {x.dtype, shape_of(x.dims), memory.back()->data() + offset};
}

void Comparison::place_operands()
{
    DeviceArray<uint8_t> *overwritten = nullptr;
    const type *first = &subject->outputs[0]->type;
    shape first_shape = type_shape(first);
    for (size_t i = 0; i < inputs.size(); i++) {
        if (inputs[i].dtype == DTYPE_NONE || is_on_host(i)) {
            in.push_back(tensor_of(inputs[i]));
            continue;
        }
        Operand stored = stored_as(step.floats, inputs[i]);
        for (size_t k = 0; inputs[i].dtype == DTYPE_F32 && k < stored.count(); k++)
            inputs[i].as<float>()[k] = float_at(stored, k); /* the CPU gets the same numbers */
        in.push_back(upload(stored));
        if (!overwritten && op_input_in(subject->op->in_place_inputs, i) && one_in(3) &&
            inputs[i].dtype == first->dtype && shape_equal(&in[i].shape, &first_shape)) {
            overwritten = memory.back().get();
            out.push_back(in[i]);
            output_memory.push_back(overwritten);
        }
    }
    if (!overwritten && subject->op->traits & OP_STRIDED_OUTPUT && one_in(3))
        step.out_row_stride = first_shape.dims[first_shape.rank - 1] + one_of({3, 8});
    for (size_t i = out.size(); i < subject->n_outputs; i++) {
        shape y = type_shape(&subject->outputs[i]->type);
        Dims dims(y.dims, y.dims + y.rank);
        if (step.out_row_stride)
            dims.back() = (int64_t)step.out_row_stride;
        Operand room = stored_as(step.floats, blank_operand(subject->outputs[i]->type.dtype, dims));
        std::fill(room.bytes.begin(), room.bytes.end(), 0x55);
        out.push_back(upload(room));
        out.back().shape = y;
        output_memory.push_back(memory.back().get());
    }
}

void Comparison::prepare()
{
    cuda_node question = {subject, &device, step.precision, step.floats};
    cuda_prepared prepared = {};
    EXPECT(gpu_op->prepare(&question, &prepared, &err));
    prepared_host.reset(prepared.host);
    step.host = prepared.host;
    if (prepared.weights) {
        auto *first = (uint8_t *)prepared.weights;
        std::vector<uint8_t> weights(first, first + prepared.weight_bytes);
        free(prepared.weights);
        memory.push_back(std::make_unique<DeviceArray<uint8_t>>(weights));
        step.weights = memory.back()->data();
    }
    for (size_t i = 0; i < in.size(); i++)
        if (op_input_in(prepared.packed_inputs, i))
            in[i].data = nullptr;
}

/* False if the operator declines the shapes. */
bool Comparison::launch()
{
    if (gpu_op->prepare)
        prepare();
    step.attrs = subject->attrs;
    step.device = &device;
    step.n_in = in.size();
    step.n_out = out.size();
    step.in = in.data();
    step.out = out.data();
    step.stream = test_stream();
    size_t workspace_bytes = gpu_op->workspace_bytes ? gpu_op->workspace_bytes(&step) : 0;
    if (workspace_bytes == SIZE_MAX)
        return false;
    memory.push_back(std::make_unique<DeviceArray<uint8_t>>(workspace_bytes));
    step.workspace = memory.back()->data();
    if (gpu_op->table_bytes) {
        std::vector<uint8_t> table(gpu_op->table_bytes(&step));
        EXPECT(gpu_op->fill_table(&step, table.data(), &err));
        memory.push_back(std::make_unique<DeviceArray<uint8_t>>(table));
        step.table = memory.back()->data();
    }
    bool is_empty =
        std::none_of(out.begin(), out.end(), [](const tensor &y) { return shape_count(&y.shape); });
    if (!is_empty && !gpu_op->launch(&step, &err))
        fail(err.message);
    return true;
}

void Comparison::check_output(size_t index, Operand want)
{
    std::vector<uint8_t> bytes = output_memory[index]->read();
    bytes.erase(bytes.begin(),
                bytes.begin() + ((uint8_t *)out[index].data - output_memory[index]->data()));
    Operand got = {out[index].dtype, {}, bytes};
    size_t size = dtype_size(got.dtype), row = want.dims.empty() ? 1 : want.dims.back();
    size_t stride = step.out_row_stride ? step.out_row_stride : row;
    for (size_t at = 0; at < bytes.size() / size; at++) {
        size_t i = at / stride * row + at % stride;
        if (at % stride >= row) {
            if (bytes[at * size] != 0x55)
                fail("the gap after a row was written");
        } else if (want.dtype == DTYPE_F32 || want.dtype == DTYPE_F16) {
            float have = float_at(got, at), exact = float_at(want, i);
            float stored = got.dtype == DTYPE_F16 ? (float)__half(exact) : exact;
            double room = expectation.tolerance * (1 + fabs(exact));
            if (got.dtype == DTYPE_F16 && expectation.tolerance)
                room += 0x1p-10 * fabs(exact);
            if (have != stored && !(isnan(have) && isnan(stored)) &&
                !(isfinite(exact) && fabs(have - exact) <= room))
                fail("element " + std::to_string(i) + " is " + std::to_string(have) + ", not " +
                     std::to_string(exact));
        } else if (memcmp(&bytes[at * size], &want.bytes[i * size], size) != 0) {
            fail("element " + std::to_string(i) + " differs");
        }
    }
}

void Comparison::run()
{
    device.n_multiprocessors = 4;
    device.uses_tensor_cores = expectation.layout == Layout::ALIGNED_HALVES || !one_in(3);
    if (expectation.layout == Layout::ALIGNED_HALVES || one_in(2))
        gpu_op = find_op(DTYPE_F16);
    if (!gpu_op)
        gpu_op = find_op(DTYPE_F32);
    DeviceArray<int> fault(std::vector<int>{0});
    step.fault = fault.data();
    if (gpu_op)
        place_operands();
    bool is_declined = !gpu_op || !launch();
    if (is_declined != (expectation.outcome == Outcome::DECLINED))
        fail(is_declined ? "it was declined" : "it was not declined");
    if (is_declined)
        return;

    std::vector<Operand> wanted;
    for (size_t i = 0; i < out.size(); i++)
        wanted.push_back(
            blank_operand(subject->outputs[i]->type.dtype,
                          Dims(out[i].shape.dims, out[i].shape.dims + out[i].shape.rank)));
    std::vector<tensor> operands;
    for (std::vector<Operand> *group : {&inputs, &wanted})
        std::transform(group->begin(), group->end(), std::back_inserter(operands), tensor_of);
    evaluator cpu = {};
    cpu.kernels = kernels_get(KERNELS_AUTO);
    bool cpu_refuses = !evaluator_run(&cpu, subject, operands.data(), &err);
    evaluator_clear(&cpu);

    EXPECT(cpu_refuses == (expectation.outcome == Outcome::FAULTS));
    EXPECT(fault.read()[0] == (int)cpu_refuses);
    for (size_t i = 0; i < out.size() && !cpu_refuses; i++)
        check_output(i, wanted[i]);
}

} // namespace

size_t Operand::count() const
{
    shape all = shape_of(dims);
    return shape_count(&all);
}

Operand list_of(const Dims &numbers)
{
    return operand_of(DTYPE_I64, {(int64_t)numbers.size()}, numbers);
}

Operand random_operand(enum dtype dtype, const Dims &dims, float scale)
{
    Operand x = blank_operand(dtype, dims);
    if (dtype == DTYPE_F32)
        std::generate_n(x.as<float>(), x.count(), [=] { return scale * test_random_float(); });
    else
        for (uint8_t &byte : x.bytes)
            byte = (uint8_t)test_random_int(0, dtype == DTYPE_BOOL ? 1 : UINT8_MAX);
    return x;
}

Operand with_specials(Operand x, int rarity)
{
    for (size_t i = 0; x.dtype == DTYPE_F32 && i < x.count(); i++)
        if (one_in(rarity))
            x.as<float>()[i] = one_of({NAN, INFINITY, -INFINITY, 0.0F, -0.0F});
    return x;
}

Dims random_dims(int rank)
{
    Dims dims(rank);
    int64_t room = 3000;
    for (auto size = dims.rbegin(); size != dims.rend(); size++) {
        *size = one_in(3) ? one_of({1, 8, 16, 40}) : test_random_int(2, rank > 1 ? 11 : 700);
        *size = one_in(40) ? 0 : std::min(*size, room);
        room /= std::max<int64_t>(*size, 1);
    }
    return dims;
}

Dims random_part(Dims dims)
{
    if (one_in(3))
        return dims;
    for (int64_t &size : dims)
        size = one_in(3) ? 1 : size;
    dims.erase(dims.begin(), dims.begin() + (one_in(2) ? 0 : test_random_int(0, (int)dims.size())));
    return dims;
}

enum dtype random_dtype()
{
    return one_of({DTYPE_U8, DTYPE_I16, DTYPE_F32, DTYPE_F32, DTYPE_I64});
}

void compare_with_cpu(const op *operation, const void *attrs, std::vector<Operand> inputs,
                      Expectation expectation)
{
    Comparison(operation, attrs, std::move(inputs), expectation).run();
}
