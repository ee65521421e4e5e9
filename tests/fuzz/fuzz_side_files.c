/* The same bytes as each file that tells how a model takes images: a TFLite file with its metadata
 * and archive, an ONNX file with its notes, labels, Hugging Face's two files, and the setting. */
#include <string.h>

#include "daemon/vision/head.h"
#include "daemon/vision/hugging_face.h"
#include "daemon/vision/intake.h"
#include "daemon/vision/tflite_notes.h"
#include "daemon/vision/ultralytics.h"
#include "daemon/vision/wishes_json.h"
#include "tests/fuzz/target.h"

static void check(bool ok, struct error *err)
{
    if (!ok)
        fuzz_check_error(err);
    *err = (struct error){0};
}

static void use_labels(struct labels labels, struct region *memory)
{
    static const struct port output = {.name = "y"};
    struct head heads[] = {{.task = TASK_CLASSIFY, .n_classes = 4},
                           {.task = TASK_DETECT, .boxes = BOXES_SSD}};
    for (struct head *head = heads; head < heads + COUNT_OF(heads); head++) {
        struct error err = {0};
        check(head_take_labels(head, &output, labels, memory, &err), &err);
        for (size_t i = 0; i < head->labels.count; i++)
            fuzz_touch(head->labels.names[i], strlen(head->labels.names[i]));
    }
}

static void use_wishes(const struct wishes *wishes)
{
    static const struct port inputs[] = {
        {"open", DTYPE_F32, .shape = {4, {-1, 3, -1, -1}}},
        {"bytes", DTYPE_I8, {4, {1, 8, 8, 1}}, .meaning = {.quantum = 0.02F}},
    };
    for (const struct port *input = inputs; input < inputs + COUNT_OF(inputs); input++) {
        struct error err = {0};
        struct image_recipe recipe;
        check(intake_fit_shape(&recipe, input, wishes, &err) &&
                  intake_fit_values(&recipe, input, wishes, false, &err),
              &err);
    }
}

static void read_tflite(const uint8_t *data, size_t size, struct region *memory)
{
    struct error err = {0};
    struct tflite_notes notes;
    struct meaning meaning = {0};
    struct wishes wishes = WISHES_NONE;
    struct labels labels = {0};
    tflite_notes_open(&notes, data, size);
    tflite_notes_read_quantization(&notes, false, 0, &meaning);
    tflite_notes_read_quantization(&notes, true, 0, &meaning);
    check(tflite_notes_read_normalization(&notes, 0, &wishes, &err), &err);
    check(tflite_notes_read_labels(&notes, &labels, memory, &err), &err);
    use_wishes(&wishes);
    use_labels(labels, memory);
}

static void read_onnx(const char *path, struct region *memory)
{
    struct error err = {0};
    struct ultralytics_notes notes = {0};
    struct wishes wishes = WISHES_NONE;
    struct labels labels = {0};
    check(ultralytics_read(path, &notes, memory, &err) &&
              ultralytics_read_labels(&notes, &labels, memory, &err),
          &err);
    ultralytics_wish(&notes, &wishes);
    use_wishes(&wishes);
    use_labels(labels, memory);
}

static void read_json(const char *path, struct region *memory)
{
    struct error err = {0};
    SCOPED(json_file) file = {0};
    if (!json_file_read(&file, path, &err))
        return;
    struct wishes wishes = WISHES_NONE;
    struct labels labels = {0};
    check(hugging_face_read_labels(file.root, &labels, memory, &err), &err);
    use_labels(labels, memory);
    check(hugging_face_read_processor(file.root, &wishes, &err), &err);
    use_wishes(&wishes);
    if (wishes_json_apply(json_file_root(&file), &wishes, &err))
        use_wishes(&wishes);
    else
        fuzz_check_error(&err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(region) memory = {0};
    const char *path = fuzz_file(data, size);
    struct error err = {0};
    struct labels labels = {0};
    check(labels_read(&labels, path, &memory, &err), &err);
    use_labels(labels, &memory);
    read_tflite(data, size, &memory);
    read_onnx(path, &memory);
    read_json(path, &memory);
    return 0;
}
