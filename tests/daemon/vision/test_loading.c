/* Gathering a model's labels and recipe when memory runs out. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "daemon/vision/vision.h"
#include "tests/support/graph_text.h"

static const struct {
    const char *name, *text;
} FILES[] = {
    {"model.onnx", "r\x15\n\6author\x12\x0bUltralyticsr\x19\n\5names\x12\x10{0: 'a', 1: 'b'}"},
    {"preprocessor_config.json", "{\"image_processor_type\": \"ViTImageProcessor\", \"size\": 9}"},
    {"config.json", "{\"id2label\": {\"0\": \"a\", \"2\": \"c\"}}"},
    {"labels.txt", "0 a\n2 c\n"},
};

static void write_files(const char *folder, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        FILE *file = fopen(test_format("%s/%s", folder, FILES[i].name), "w");
        ck_assert(file && fputs(FILES[i].text, file) >= 0 && fclose(file) == 0);
    }
}

/* A load that succeeds has all that it would have had with memory to spare. */
static bool load(const struct vision_sources *sources, struct error *err)
{
    SCOPED(region) memory = {0};
    struct vision_outcome outcome = {0};
    if (!vision_load(sources, &outcome, &memory, err))
        return false;
    ck_assert_msg(!outcome.warning, "%s", outcome.warning);
    ck_assert_uint_eq(outcome.vision->recipe.width, 9);
    ck_assert_pstr_eq(labels_get(&outcome.vision->head.labels, 0), "a");
    ck_assert_pstr_eq(labels_get(outcome.labels, 0), "a");
    return true;
}

/* Each round has one more file, from which the labels then come. */
TEST_ROUNDS(any_one_allocation_of_a_load_may_fail, 3)
{
    char folder[] = "/tmp/inferd-vision-XXXXXX";
    ck_assert(mkdtemp(folder));
    size_t n_files = 2 + (size_t)round;
    write_files(folder, n_files);
    const struct port input = {"x", DTYPE_F32, .shape = {4, {-1, 3, -1, -1}}};
    const struct port output = {
        "y", DTYPE_F32, {2, {-1, round ? 3 : 2}}, .meaning.ending = ENDING_PLAIN};
    const struct vision_sources sources = {
        .info = &(struct model_info){"onnx", 1, 1, &input, .outputs = &output},
        .files = {.model_path = test_format("%s/model.onnx", folder),
                  .settings_path = test_format("%s/inferd.json", folder)},
    };
    struct error err;
    uint64_t before = mem_allocation_count();
    ASSERT_OK(load(&sources, &err), err);
    size_t failures = 0;
    for (uint64_t number = mem_allocation_count() - before; number > 0; number--) {
        mem_fail_allocation(mem_allocation_count() + number);
        bool ok = load(&sources, &err);
        mem_fail_allocation(0);
        ASSERT_OK(ok || err.code == ERROR_NO_MEMORY, err);
        failures += !ok;
    }
    ck_assert_uint_ge(failures, 2);
    for (size_t i = 0; i < n_files; i++)
        unlink(test_format("%s/%s", folder, FILES[i].name));
    rmdir(folder);
}
