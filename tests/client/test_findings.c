/* Images through the library. The model's scores are the softmax of a hundredth of the colour. */
#include "base/blob.h"
#include "tests/client/served.h"

static const float TEAL_SCORES[] = {0.085171F, 0.569444F, 0.345385F}; /* of 10, 200, 150 */

static void check_classes(struct inferd_client *client, const void *file, size_t size_bytes)
{
    struct inferd_request *request = inferd_request_new_classify(client, "swatches");
    inferd_request_set_image(request, NULL, "GIF89a", 6);
    ASSERT_CODE(inferd_request_run(request, PATIENCE_MS), INFERD_UNSUPPORTED_MEDIA, request);
    ck_assert(!inferd_request_finding(request, 0));

    inferd_request_set_image(request, NULL, file, size_bytes);
    for (size_t top = 1; top <= 2; top++) {
        inferd_request_set_option(request, INFERD_OPTION_TOP, top);
        ASSERT_CODE(inferd_request_run(request, PATIENCE_MS), INFERD_OK, request);
        const struct inferd_finding *last = inferd_request_finding(request, top - 1);
        ck_assert(last && !inferd_request_finding(request, top));
        ck_assert_uint_eq(inferd_finding_index(last), top);
        ck_assert_str_eq(inferd_finding_label(last), "");
        ck_assert_float_eq_tol(inferd_finding_score(last), TEAL_SCORES[top], 1e-5);
    }
    ck_assert(inferd_request_image_width(request) == 16 &&
              inferd_request_image_height(request) == 4);
}

static void check_scores(struct inferd_request *request, const float *want)
{
    ASSERT_CODE(inferd_request_run(request, PATIENCE_MS), INFERD_OK, request);
    const float *scores = inferd_tensor_data(inferd_request_output(request, 0));
    for (size_t i = 0; i < 3; i++)
        ck_assert_float_eq_tol(scores[i], want[i], 1e-5);
}

static void check_inference(struct inferd_client *client, const void *file, size_t size_bytes)
{
    static const uint8_t black[8 * 8 * 3];
    struct inferd_request *request = inferd_request_new(client, "swatches");
    ck_assert_int_eq(inferd_request_set_image(request, NULL, file, size_bytes), INFERD_INVALID);
    ASSERT_CODE(inferd_request_run(request, PATIENCE_MS), INFERD_INVALID, request);
    inferd_request_set_image(request, "pixels", file, size_bytes);
    check_scores(request, TEAL_SCORES);
    inferd_request_set_input(request, "pixels", INFERD_UINT8, 4, (int64_t[]){1, 8, 8, 3}, black);
    check_scores(request, (float[]){1 / 3.F, 1 / 3.F, 1 / 3.F});
}

TEST_ROUNDS(a_file_is_classified_or_stands_for_an_input_even_from_a_region, 2)
{
    SCOPED(served) served = {0};
    served_start(&served);
    OWNED(inferd_client) *client = served_client(&served, round);
    struct error err;
    OWNED(blob) *file = blob_read("tests/client/teal.png", &err);
    ASSERT_OK(file, err);
    void *shared = inferd_region_data(inferd_region_new(client, file->size));
    memcpy(shared, file->bytes, file->size);
    check_classes(client, shared, file->size);
    check_inference(client, shared, file->size);
}
