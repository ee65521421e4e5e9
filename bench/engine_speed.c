/* Usage: engine_speed MODEL_FILE THREADS ROWS STREAMS SECONDS
 *
 * Prints the rows per second that the engine sustains with no server around it: STREAMS batches of
 * ROWS at a time, on THREADS threads. The model takes floats, and only its batch size may vary. */
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/region.h"
#include "engine/model.h"

struct stream {
    struct pool_job job;
    struct binding *binding;
    struct run run;
    uint64_t duration_ns;
    sem_t *done;
    double runs_per_s; /* 0 if one failed */
    struct error error;
};

static void run_stream(struct pool_job *job, struct worker *worker)
{
    struct stream *stream = CONTAINER_OF(job, struct stream, job);
    bool ok = binding_run(stream->binding, worker, &stream->run, &stream->error); /* to warm it */
    uint64_t start_ns = clock_now_ns(), elapsed_ns = 0, runs = 0;
    for (; ok && elapsed_ns < stream->duration_ns; runs++) {
        ok = binding_run(stream->binding, worker, &stream->run, &stream->error);
        elapsed_ns = clock_now_ns() - start_ns;
    }
    stream->runs_per_s = ok ? (double)runs * 1e9 / (double)elapsed_ns : 0;
    sem_post(stream->done);
}

static bool bind_stream(struct stream *stream, struct model *model, int64_t rows,
                        struct region *memory, struct error *err)
{
    const struct model_info *info = model_info(model);
    struct tensor *inputs = region_new(memory, info->n_inputs, sizeof *inputs);
    void **outputs = region_new(memory, info->n_outputs, sizeof *outputs);
    if (!inputs || !outputs)
        return error_no_memory(err);
    for (size_t i = 0; i < info->n_inputs; i++) {
        inputs[i] = (struct tensor){.dtype = DTYPE_F32, .shape = info->inputs[i].shape};
        inputs[i].shape.dims[0] = rows;
        if (!shape_is_valid(&inputs[i].shape))
            return error_set(err, ERROR_INVALID, "more than the batch size varies");
        float *x = inputs[i].data = region_new(memory, shape_count(&inputs[i].shape), sizeof *x);
        if (!x)
            return error_no_memory(err);
        for (size_t k = 0; k < shape_count(&inputs[i].shape); k++)
            x[k] = (float)drand48();
    }
    stream->binding = model_bind(model, inputs, err);
    if (!stream->binding)
        return false;
    const struct tensor *results = binding_info(stream->binding)->outputs;
    if (!results)
        return error_set(err, ERROR_UNSUPPORTED, "the outputs' sizes depend on the data");
    for (size_t i = 0; i < info->n_outputs; i++) {
        outputs[i] = region_new(memory, tensor_bytes(&results[i]), 1);
        if (!outputs[i])
            return error_no_memory(err);
    }
    stream->run = (struct run){.inputs = inputs, .outputs = outputs};
    return true;
}

static bool measure(char **argv, struct error *err)
{
    long threads = strtol(argv[2], NULL, 10), rows = strtol(argv[3], NULL, 10);
    long n_streams = strtol(argv[4], NULL, 10);
    double seconds = strtod(argv[5], NULL);
    if (rows < 1 || n_streams < 1 || n_streams > threads || !(seconds > 0))
        return error_set(err, ERROR_INVALID,
                         "the numbers must be positive, and STREAMS <= THREADS");
    SCOPED(region) memory = {0};
    OWNED(model) *model = model_load(argv[1], &(struct model_options){0}, err);
    OWNED(pool) *pool = model ? pool_new((int)threads, NULL, err) : NULL;
    if (!pool)
        return false;
    struct stream *streams = region_new(&memory, (size_t)n_streams, sizeof *streams);
    if (!streams)
        return error_no_memory(err);

    sem_t done;
    sem_init(&done, 0, 0);
    bool ok = true;
    for (long i = 0; ok && i < n_streams; i++) {
        streams[i] = (struct stream){
            .job.run = run_stream, .duration_ns = (uint64_t)(seconds * 1e9), .done = &done};
        ok = bind_stream(&streams[i], model, rows, &memory, err);
    }
    for (long i = 0; ok && i < n_streams; i++)
        pool_submit(pool, &streams[i].job);
    for (long i = 0; ok && i < n_streams; i++)
        sem_wait(&done);

    double rows_per_s = 0;
    for (long i = 0; i < n_streams; i++) {
        if (ok && streams[i].runs_per_s == 0) {
            *err = streams[i].error;
            ok = false;
        }
        rows_per_s += streams[i].runs_per_s * (double)rows;
        binding_free(streams[i].binding);
    }
    return ok && printf("%.1f\n", rows_per_s) > 0;
}

int main(int argc, char **argv)
{
    struct error err = {.message = "usage: engine_speed MODEL_FILE THREADS ROWS STREAMS SECONDS"};
    if (argc == 6 && measure(argv, &err))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", err.message);
    return EXIT_FAILURE;
}
