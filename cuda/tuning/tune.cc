#include "cuda/tuning/tune.h"

#include <chrono>
#include <map>
#include <mutex>
#include <sstream>

#include "config.h"
#include "cuda/tuning/trial.h"

using namespace std::chrono_literals;
using steady_clock = std::chrono::steady_clock;

namespace
{

/* A load or a request waits while its layers are tuned. Once the process's time is spent, new
 * shapes take the default method until the next start. */
constexpr steady_clock::duration TIME_PER_LAYER = 1s, TIME_PER_PROCESS = 20s;
constexpr size_t MOST_LAYERS = 8192;

struct tuner {
    std::mutex lock; /* held through a contest, so that no two disturb each other's timings */
    notebook book{default_notebook_folder()};
    std::map<std::pair<int, std::string>, std::unique_ptr<candidate>> winners;
    steady_clock::duration time_spent{};
};

bool variable_is(const char *name, const char *value)
{
    const char *actual = getenv(name);
    return actual && strcmp(actual, value) == 0;
}

bool is_worth_tuning(const tuning_task &task)
{
    const layer &l = task.shape;
    return !variable_is("INFERD_CUDA_TUNING", "0") && layer_pixels(l) > 0 &&
           layer_pixels(l) * l.y_stride <= INT32_MAX &&
           default_method(l, task.precision, task.device).kernel == method::GEMM;
}

/* The default comes first, then the libraries, and last what time may cut: our other tiles. */
std::vector<offer> all_offers(const tuning_task &task)
{
    std::vector<offer> offers = own_offers(task);
    if (task.device->uses_libraries) {
        for (const std::vector<offer> &more : {cudnn_offers(task), cublaslt_offers(task)})
            offers.insert(offers.begin() + 1, more.begin(), more.end());
    }
    return offers;
}

std::string describe_layer(const tuning_task &task)
{
    const layer &l = task.shape;
    const filter_shape &f = l.filter;
    std::ostringstream text;
    text << precision_name(task.precision) << " images=" << l.images << " filter=" << f.filters
         << 'x' << f.height << 'x' << f.width << 'x' << f.depth << " groups=" << f.groups;
    for (const layer_axis &axis : {l.down, l.across})
        text << " axis=" << axis.in << '>' << axis.out << ",s" << axis.stride << ",d"
             << axis.dilation << ",p" << axis.before;
    text.precision(9);
    text << " rows=" << l.layout.row << ',' << l.y_stride << " bias=" << task.has_bias
         << " residual=" << task.has_residual << " activation=" << l.activation.kind << ','
         << l.activation.alpha << ',' << l.activation.beta;
    return text.str();
}

} // namespace

std::string tuning_key(const tuning_task &task)
{
    const cuda_device &gpu = *task.device;
    int driver = 0;
    cudaDriverGetVersion(&driver);
    std::ostringstream key;
    key << describe_layer(task) << " gpu=" << gpu.name << ",sm_" << gpu.capability << ','
        << gpu.n_multiprocessors << " driver=" << driver << " inferd=" << PACKAGE_VERSION;
    if (gpu.uses_libraries)
        key << " cublaslt=" << cublaslt_version() << " cudnn=" << cudnn_version();
    return key.str();
}

bool tune_layer(const tuning_task &task, const candidate **best, error *err)
{
    *best = nullptr;
    if (!is_worth_tuning(task))
        return true;
    static tuner &state = *new tuner; /* the libraries may be gone before it could be destroyed */
    std::lock_guard guard(state.lock);
    std::pair<int, std::string> key = {task.device->ordinal, tuning_key(task)};
    if (auto known = state.winners.find(key); known != state.winners.end()) {
        *best = known->second.get();
        return true;
    }
    if (state.winners.size() >= MOST_LAYERS)
        return true;

    steady_clock::time_point began = steady_clock::now();
    trial bench(task);
    contest rules;
    rules.key = key.second;
    rules.offers = all_offers(task);
    rules.reference = plain_offer(task);
    rules.judge = [&](const candidate &entry) { return bench.judge(entry); };
    rules.is_out_of_time = [&] {
        return state.time_spent > TIME_PER_PROCESS || steady_clock::now() - began > TIME_PER_LAYER;
    };
    rules.report = [&](const std::string &line, bool is_trouble) {
        if (is_trouble || variable_is("INFERD_CUDA_TUNING_LOG", "1"))
            cuda_log("tuning %s: %s", describe_layer(task).c_str(), line.c_str());
    };
    contest_result result = hold_contest(rules, state.book);
    state.time_spent += steady_clock::now() - began;
    if (!result.poisoned_by.empty())
        return error_set(err, ERROR_UNAVAILABLE, "tuning: %s", result.poisoned_by.c_str());
    if (result.winner)
        *best = (state.winners[key] = std::move(result.winner)).get();
    return true;
}

bool is_aligned_as_tuned(const layer &l)
{
    uintptr_t bits = 0;
    for (const void *address : {l.x, l.weights, l.bias, l.residual, (const void *)l.y})
        bits |= (uintptr_t)address;
    return bits % CHUNK_BYTES == 0;
}
