/* bench/json_speed.c: reads and writes one image's tensor as JSON, beside jansson. */
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "protocol/infer_json.h"

enum { COUNT = 3 * 224 * 224, ROUNDS = 15 };
enum { OUR_READ, THEIR_READ, OUR_WRITE, THEIR_WRITE, N_TIMES };

static const struct workload {
    const char *title, *datatype;
    int digits; /* 0 for integers */
} workloads[] = {
    {"FP32, 17 digits", "FP32", 17},
    {"FP32, 6 digits", "FP32", 6},
    {"FP64, 17 digits", "FP64", 17},
    {"UINT8", "UINT8", 0},
};

static void write_request(struct buffer *body, const struct workload *load)
{
    buffer_printf(body,
                  "{\"inputs\": [{\"name\": \"x\", \"shape\": [1, 3, 224, 224], "
                  "\"datatype\": \"%s\", \"data\": [",
                  load->datatype);
    srand48(1);
    for (int i = 0; i < COUNT; i++) {
        buffer_puts(body, i ? ", " : "");
        if (load->digits)
            buffer_printf(body, "%.*g", load->digits, (float)(5 * drand48() - 2.5));
        else
            buffer_printf(body, "%d", (int)(256 * drand48()));
    }
    buffer_puts(body, "]}]}");
}

static bool agree(const struct tensor *ours, const json_t *tree)
{
    const json_t *theirs =
        json_object_get(json_array_get(json_object_get(tree, "inputs"), 0), "data");
    for (size_t i = 0; i < COUNT; i++) {
        double want = json_number_value(json_array_get(theirs, i));
        if (ours->dtype == DTYPE_F32   ? ((const float *)ours->data)[i] != (float)want
            : ours->dtype == DTYPE_F64 ? ((const double *)ours->data)[i] != want
                                       : ((const uint8_t *)ours->data)[i] != want)
            return false;
    }
    return true;
}

/* Keeps the best time since `start_ns`, and starts the next lap. */
static void lap(double *best_ms, uint64_t *start_ns)
{
    uint64_t now_ns = clock_now_ns();
    *best_ms = fmin(*best_ms, (double)(now_ns - *start_ns) / 1e6);
    *start_ns = now_ns;
}

static bool run_round(const struct buffer *body, double *best_ms, struct error *err)
{
    const struct infer_limits limits = {128, SIZE_MAX, NULL};
    SCOPED(infer_call) call = {0};
    SCOPED(buffer) reply = {0};

    uint64_t start_ns = clock_now_ns();
    if (!infer_call_decode(&call, body->data, body->size, body->size, &limits, err))
        return false;
    lap(&best_ms[OUR_READ], &start_ns);
    const struct tensor *x = &call.inputs[0].tensor;
    const struct infer_output output = {.name = "y",
                                        .tensor = {x->dtype, x->shape, {x->data, tensor_bytes(x)}}};
    if (!infer_answer_encode(&(struct infer_answer){"m", "1", NULL, &output, 1}, &reply, err))
        return false;
    lap(&best_ms[OUR_WRITE], &start_ns);

    json_t *tree = json_loadb(body->data, body->size, 0, NULL);
    lap(&best_ms[THEIR_READ], &start_ns);
    char *text = json_dumps(
        tree, JSON_COMPACT | JSON_REAL_PRECISION(output.tensor.dtype == DTYPE_F32 ? 9 : 17));
    lap(&best_ms[THEIR_WRITE], &start_ns);

    bool ok = text && agree(x, tree);
    free(text);
    json_decref(tree);
    return ok || error_set(err, ERROR_INTERNAL, "inferd and jansson read different values");
}

int main(void)
{
    printf("%d numbers, best of %d alternating rounds, in ms\n\n", COUNT, ROUNDS);
    printf("%-16s %8s %8s %6s %9s %8s %6s\n", "", "read", "jansson", "ratio", "write", "jansson",
           "ratio");
    for (size_t w = 0; w < COUNT_OF(workloads); w++) {
        SCOPED(buffer) body = {0};
        write_request(&body, &workloads[w]);
        double ms[N_TIMES] = {INFINITY, INFINITY, INFINITY, INFINITY};
        struct error err;
        for (int round = 0; round < ROUNDS; round++) {
            if (body.failed ? error_no_memory(&err) : run_round(&body, ms, &err))
                continue;
            fprintf(stderr, "%s: %s\n", workloads[w].title, err.message);
            return EXIT_FAILURE;
        }
        printf("%-16s %8.2f %8.2f %6.1f %9.2f %8.2f %6.1f\n", workloads[w].title, ms[OUR_READ],
               ms[THEIR_READ], ms[THEIR_READ] / ms[OUR_READ], ms[OUR_WRITE], ms[THEIR_WRITE],
               ms[THEIR_WRITE] / ms[OUR_WRITE]);
    }
    return EXIT_SUCCESS;
}
