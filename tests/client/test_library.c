/* libinferd against the real daemon. */
#include <poll.h>
#include <stdlib.h>

#include "base/mem.h"
#include "tests/client/served.h"

#define START(client)            \
    SCOPED(served) served = {0}; \
    served_start(&served);       \
    OWNED(inferd_client) * (client) = served_client(&served, round)

TEST_ROUNDS(one_request_serves_for_inputs_of_any_size, 2)
{
    START(client);
    static const size_t sizes[] = {1, 3, 0, 300000, 2047, 2};
    AUTO_FREE float *x = mem_new(300000, 4 * sizeof *x);
    struct inferd_request *request = inferd_request_new(client, "double");
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        give_rows(request, x, sizes[i], (float)i);
        ASSERT_CODE(inferd_request_run(request, -1), INFERD_OK, request);
        assert_doubled(request, sizes[i], (float)i);
        ck_assert_uint_eq(inferd_request_model_version(request), 1);
        ck_assert_str_eq(inferd_request_error(request), "");
    }
}

TEST(an_output_can_be_the_next_input)
{
    START(client);
    struct inferd_request *request = inferd_request_new(client, "double");
    const float *state = (float[]){1, 2, 3, 4};
    for (int i = 0; i < 10; i++) {
        inferd_request_set_input(request, "x", INFERD_FP32, 2, (int64_t[]){1, 4}, state);
        ASSERT_CODE(inferd_request_run(request, PATIENCE_MS), INFERD_OK, request);
        state = inferd_tensor_data(inferd_request_output(request, 0));
    }
    ck_assert_mem_eq(state, ((float[]){1024, 2048, 3072, 4096}), 4 * sizeof *state);
}

TEST(the_daemons_errors_arrive_and_the_connection_goes_on)
{
    START(client);
    enum { ROWS = 300000 }; /* more than a socket holds, so the refusal overtakes the data */
    AUTO_FREE float *x = mem_new(ROWS, 4 * sizeof *x);
    struct inferd_request *lost = inferd_request_new(client, "absent");
    give_rows(lost, x, ROWS, 0);
    ASSERT_CODE(inferd_request_run(lost, PATIENCE_MS), INFERD_NOT_FOUND, lost);
    ASSERT_MENTIONS(inferd_request_error(lost), "absent");
    ck_assert(!inferd_request_output(lost, 0));
    mem_free(MOVE(x));

    float row[4];
    struct inferd_request *request = inferd_request_new(client, "double");
    give_rows(request, row, 1, 5);
    inferd_request_set_option(request, INFERD_OPTION_MODEL_VERSION, 2);
    ASSERT_CODE(inferd_request_run(request, PATIENCE_MS), INFERD_NOT_FOUND, request);
    inferd_request_set_option(request, INFERD_OPTION_MODEL_VERSION, 1);
    inferd_request_run(request, PATIENCE_MS);
    assert_doubled(request, 1, 5);
}

TEST(a_bad_setting_is_reported_by_the_next_submission)
{
    OWNED(inferd_client) *client = inferd_client_new("nowhere");
    struct inferd_request *request = inferd_request_new(client, "m");
    const struct {
        enum inferd_type type;
        int rank;
        const int64_t *shape;
        const char *complaint;
    } cases[] = {
        {99, 0, NULL, "no type 99"},
        {INFERD_FP32, 9, NULL, "rank is 9"},
        {INFERD_FP32, 1, NULL, "shape is NULL"},
        {INFERD_FP32, 1, (int64_t[]){-1}, "[-1] is negative"},
        {INFERD_FP32, 2, (int64_t[]){INT64_MAX, 2}, "too large"},
        {INFERD_FP32, 0, NULL, "data is NULL"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        inferd_request_set_input(request, "x", cases[i].type, cases[i].rank, cases[i].shape, NULL);
        ASSERT_CODE(inferd_request_run(request, 0), INFERD_INVALID, request);
        ASSERT_MENTIONS(inferd_request_error(request), cases[i].complaint);
    }
    inferd_request_set_option(request, 99, 1);
    ASSERT_CODE(inferd_request_run(request, 0), INFERD_UNSUPPORTED, request);
    ASSERT_CODE(inferd_request_submit(request, 0, 2), INFERD_UNSUPPORTED, request);
    ASSERT_CODE(inferd_request_run(request, 0), INFERD_INVALID, request);
    ASSERT_MENTIONS(inferd_request_error(request), "neither unix:PATH nor tcp:HOST:PORT");
}

TEST(a_failed_constructor_needs_no_check_of_its_own)
{
    struct inferd_request *request = inferd_request_new(NULL, "m");
    ck_assert_int_eq(inferd_request_set_output(request, "y", NULL, 0), INFERD_NO_MEMORY);
    ck_assert_int_eq(inferd_request_run(request, 0), INFERD_NO_MEMORY);
    ck_assert_int_eq(inferd_client_load(NULL, "m", 0), INFERD_NO_MEMORY);
    ck_assert_str_eq(inferd_request_error(request), "out of memory");
    ck_assert(!inferd_request_output(request, 0) && !inferd_client_next(NULL, 0));
    inferd_request_free(request);
}

TEST_ROUNDS(an_event_loop_gets_each_answer_once, 2)
{
    START(client);
    enum { N_REQUESTS = 100, ROWS = 500, N_RUNS = 400 }; /* so both directions fill up */
    static float x[N_REQUESTS][ROWS * 4];
    struct pollfd watched = {inferd_client_fd(client), POLLIN, 0};
    ck_assert_int_eq(poll(&watched, 1, 0), 0);

    size_t n_sent = 0, n_answered = 0;
    for (; n_sent < N_REQUESTS; n_sent++) {
        struct inferd_request *request = inferd_request_new(client, "double");
        inferd_request_set_context(request, x[n_sent]);
        give_rows(request, x[n_sent], ROWS, (float)n_sent);
        inferd_request_submit(request, PATIENCE_MS, INFERD_SUBMIT_HOLD);
        ck_assert_int_eq(inferd_request_code(request), INFERD_PENDING);
        ck_assert_int_eq(inferd_request_submit(request, 0, 0), INFERD_INVALID);
    }
    while (n_answered < N_RUNS) {
        ck_assert_int_eq(poll(&watched, 1, PATIENCE_MS), 1);
        struct inferd_request *request = inferd_client_next(client, 0);
        if (!request)
            continue;
        float *input = inferd_request_context(request);
        assert_doubled(request, ROWS, input[0]);
        n_answered++;
        if (n_sent < N_RUNS) {
            give_rows(request, input, ROWS, (float)n_sent++);
            inferd_request_submit(request, PATIENCE_MS, n_sent % 3 ? INFERD_SUBMIT_HOLD : 0);
        }
    }
    ck_assert(!inferd_client_next(client, -1));
    ck_assert_int_eq(poll(&watched, 1, 0), 0);
}

TEST_ROUNDS(outputs_land_in_their_rooms, 4)
{
    START(client);
    float plain[64];
    float *x = round < 2 ? inferd_region_data(inferd_region_new(client, sizeof plain)) : plain;
    struct inferd_request *request = inferd_request_new(client, "double");
    give_rows(request, x + 1, 3, 7);
    inferd_request_set_output(request, "y", x + 33, 12 * sizeof *x);
    inferd_request_run(request, PATIENCE_MS);
    assert_doubled(request, 3, 7);
    ck_assert_ptr_eq(inferd_tensor_data(inferd_request_output(request, 0)), x + 33);

    x[44] = -1;
    inferd_request_set_output(request, "y", x + 33, 11 * sizeof *x);
    ASSERT_CODE(inferd_request_run(request, PATIENCE_MS), INFERD_TOO_LARGE, request);
    ck_assert(x[44] == -1);
}

TEST(regions_come_and_go_without_a_leak)
{
    SCOPED(served) served = {0};
    served_start(&served);
    size_t before = count_descriptors();
    struct inferd_client *client = served_client(&served, 0);
    struct inferd_request *request = inferd_request_new(client, "double");
    struct inferd_region *regions[64] = {0};
    for (size_t i = 0; i < 200; i++) {
        inferd_region_free(regions[i % 64]);
        float *x = inferd_region_data(regions[i % 64] = inferd_region_new(client, 32));
        ck_assert_msg(x, "%s", inferd_client_error(client));
        give_rows(request, x, 1, (float)i);
        inferd_request_set_output(request, "y", x + 4, 16);
        inferd_request_run(request, PATIENCE_MS);
        assert_doubled(request, 1, (float)i);
    }
    ck_assert(!inferd_region_new(client, 32));
    ASSERT_MENTIONS(inferd_client_error(client), "64 regions");
    ck_assert_int_ge(inferd_client_fd(client), 0);
    inferd_client_free(client);
    ck_assert_uint_eq(count_descriptors(), before);
}

TEST_ROUNDS(a_stream_comes_in_order_even_around_other_calls, 4)
{
    START(client);
    enum { ROWS = 103, PIECE = 10, BYTES = ROWS * 16 };
    float *x = inferd_region_data(inferd_region_new(client, 2 * BYTES)), *y = x + ROWS * 4;
    struct inferd_request *request = inferd_request_new(client, "double");
    give_rows(request, x, ROWS, 0);
    inferd_request_set_option(request, INFERD_OPTION_STREAM, 1);
    inferd_request_set_option(request, INFERD_OPTION_PIECE_ROWS, PIECE);
    if (round >= 2)
        inferd_request_set_output(request, "y", y, BYTES);
    inferd_request_run(request, PATIENCE_MS);

    for (size_t row = 0; row < ROWS; row += PIECE, inferd_request_wait(request)) {
        struct inferd_list *list;
        ck_assert_int_eq(inferd_client_list(client, PATIENCE_MS, &list), INFERD_OK);
        inferd_list_free(list);
        ASSERT_CODE(inferd_request_code(request), row + PIECE < ROWS ? INFERD_MORE : 0, request);
        ck_assert_uint_eq(inferd_request_first_row(request), row);
        ck_assert_uint_eq(inferd_request_rows(request), MIN(ROWS - row, PIECE));
        assert_doubled(request, MIN(ROWS - row, PIECE), (float)row * 4);
        if (round >= 2)
            ck_assert_ptr_eq(inferd_tensor_data(inferd_request_output(request, 0)), y + row * 4);
    }
}

static struct inferd_request *queue_up(struct inferd_client *client, enum inferd_option option,
                                       uint64_t value, int timeout_ms)
{
    static const float x[4] = {0, 1, 2, 3};
    struct inferd_request *request = inferd_request_new(client, "double");
    inferd_request_set_input(request, "x", INFERD_FP32, 2, (int64_t[]){1, 4}, x);
    inferd_request_set_option(request, option, value);
    ASSERT_CODE(inferd_request_submit(request, timeout_ms, 0), INFERD_OK, request);
    return request;
}

TEST(waiting_requests_expire_or_are_cancelled_replaced_or_freed)
{
    START(client);
    struct inferd_request *holder = hold_worker(client);
    struct inferd_request *late = queue_up(client, INFERD_OPTION_FEED, 0, 20);
    ASSERT_CODE(inferd_request_wait(late), INFERD_DEADLINE, late);

    struct inferd_request *unwanted = queue_up(client, INFERD_OPTION_FEED, 0, PATIENCE_MS);
    inferd_request_cancel(unwanted);
    ASSERT_CODE(inferd_request_wait(unwanted), INFERD_CANCELLED, unwanted);
    inferd_request_submit(unwanted, PATIENCE_MS, INFERD_SUBMIT_HOLD);
    inferd_request_cancel(unwanted);
    ASSERT_CODE(inferd_request_wait(unwanted), INFERD_CANCELLED, unwanted);

    struct inferd_request *older = queue_up(client, INFERD_OPTION_FEED, 7, PATIENCE_MS);
    struct inferd_request *newer = queue_up(client, INFERD_OPTION_FEED, 7, PATIENCE_MS);
    ASSERT_CODE(inferd_request_wait(older), INFERD_REPLACED, older);

    inferd_request_free(holder);
    ck_assert_ptr_eq(inferd_client_next(client, PATIENCE_MS), newer);
    assert_doubled(newer, 1, 0);
}

TEST(models_are_listed_described_loaded_and_unloaded)
{
    START(client);
    struct inferd_metadata *metadata;
    ck_assert_int_eq(inferd_client_unload(client, "double", PATIENCE_MS), INFERD_OK);
    ck_assert_int_eq(inferd_client_metadata(client, "double", 0, PATIENCE_MS, &metadata),
                     INFERD_NOT_FOUND);
    ck_assert(!metadata);
    ASSERT_MENTIONS(inferd_client_error(client), "double");

    struct inferd_list *list;
    ck_assert_int_eq(inferd_client_list(client, PATIENCE_MS, &list), INFERD_OK);
    ck_assert_str_eq(inferd_list_name(list, 0), "double");
    ck_assert_str_eq(inferd_list_state(list, 0), "UNAVAILABLE");
    ck_assert_str_eq(inferd_list_reason(list, 0), "unloaded");
    ck_assert_str_eq(inferd_list_state(list, 1), "READY");
    ck_assert(inferd_list_version(list, 1) == 1 && !inferd_list_name(list, 3));
    inferd_list_free(list);

    ck_assert_int_eq(inferd_client_load(client, "double", PATIENCE_MS), INFERD_OK);
    ck_assert_int_eq(inferd_client_metadata(client, "double", 0, PATIENCE_MS, &metadata), 0);
    inferd_client_free(MOVE(client));
    const struct inferd_tensor *x = inferd_metadata_input(metadata, 0);
    ck_assert_str_eq(inferd_tensor_name(x), "x");
    ck_assert_str_eq(inferd_type_name(inferd_tensor_type(x)), "FP32");
    ck_assert(inferd_tensor_shape(x)[0] == -1 && inferd_tensor_shape(x)[1] == 4);
    ck_assert_str_eq(inferd_tensor_name(inferd_metadata_output(metadata, 0)), "y");
    ck_assert(!inferd_metadata_input(metadata, 1) && inferd_metadata_version(metadata) == 1);
    inferd_metadata_free(metadata);
}
