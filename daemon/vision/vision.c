#include "daemon/vision/vision.h"

#include <inttypes.h>
#include <string.h>

#include "base/blob.h"
#include "daemon/util/sample.h"
#include "daemon/util/text_file.h"
#include "daemon/vision/hugging_face.h"
#include "daemon/vision/intake.h"
#include "daemon/vision/tflite_notes.h"
#include "daemon/vision/ultralytics.h"
#include "daemon/vision/wishes_json.h"
#include "protocol/json_parse.h"
#include "protocol/json_string.h"

struct loading {
    const struct vision_sources *sources;
    struct vision_outcome *outcome;
    struct region *memory;
    bool lacks_memory;

    struct blob *tflite; /* the model's file, if it is one */
    struct tflite_notes notes;
    struct ultralytics_notes ultralytics;
    json_t *config; /* Hugging Face's */
    struct port *outputs;

    struct labels labels;
    char labels_path[PATH_MAX];
    const char *labels_fault;
    char hint_path[PATH_MAX]; /* of the file that the recipe comes from, if it is not the setting */
};

static void loading_clear(struct loading *loading)
{
    blob_free(loading->tflite);
    json_decref(loading->config);
}

/* Keeps the message of a fault that does not fail the load. */
static const char *keep(struct loading *loading, const struct error *fault)
{
    const char *text = region_strdup(loading->memory, fault->message);
    loading->lacks_memory |= !text || fault->code == ERROR_NO_MEMORY;
    return text ? text : "";
}

/* The same for a file's fault, which the log should show. */
static const char *warn(struct loading *loading, const struct error *fault)
{
    const char *text = keep(loading, fault);
    if (!loading->outcome->warning)
        loading->outcome->warning = text;
    return text;
}

static bool blame(const char *path, struct error *err)
{
    error_prefix(err, "%s", path);
    return false;
}

static json_t *read_json(const char *path, struct error *err)
{
    SCOPED(region) scratch = {0};
    const char *text = text_file_read_up_to(path, LABELS_MAX_BYTES, &scratch, err);
    if (!text)
        return NULL;
    json_error_t fault;
    json_t *root = json_parse(text, strlen(text), 0, &fault);
    if (!root && json_parse_lacked_memory(&fault))
        error_no_memory(err);
    else if (!root)
        error_record(err, ERROR_INVALID, "%s:%d: %s", path, MAX(fault.line, 1), fault.text);
    return root;
}

static bool open_model_file(struct loading *loading, bool takes_images, struct error *err)
{
    const struct model_info *info = loading->sources->info;
    const char *path = loading->sources->files.model_path;
    loading->outputs =
        region_copy(loading->memory, info->outputs, info->n_outputs, sizeof *info->outputs);
    if (!loading->outputs)
        return error_no_memory(err);
    if (!path)
        return true;
    if (strcmp(info->format, "tflite") != 0)
        return !takes_images ||
               ultralytics_read(path, &loading->ultralytics, loading->memory, err) ||
               blame(path, err);
    loading->tflite = blob_read(path, err);
    if (!loading->tflite)
        return blame(path, err);
    tflite_notes_open(&loading->notes, loading->tflite->bytes, loading->tflite->size);
    for (size_t i = 0; i < info->n_outputs; i++)
        if (dtype_is_integer(info->outputs[i].dtype))
            tflite_notes_read_quantization(&loading->notes, true, i, &loading->outputs[i].meaning);
    return true;
}

/* Labels. */

static bool read_embedded_labels(struct loading *loading, struct error *err)
{
    struct labels *labels = &loading->labels;
    return loading->tflite
               ? tflite_notes_read_labels(&loading->notes, labels, loading->memory, err)
               : ultralytics_read_labels(&loading->ultralytics, labels, loading->memory, err);
}

static bool read_labels(struct loading *loading, struct error *err)
{
    const struct side_files *files = &loading->sources->files;
    char *path = loading->labels_path, config_path[PATH_MAX];
    if (!files->model_path)
        return true;
    bool has_config = side_files_find(files, "config.json", config_path);
    if (has_config)
        loading->config = read_json(config_path, err);
    loading->lacks_memory |= has_config && !loading->config && err->code == ERROR_NO_MEMORY;
    if (side_files_find_labels(files, path))
        return (side_files_check_link(files, path, err) || blame(path, err)) &&
               labels_read(&loading->labels, path, loading->memory, err);

    if (loading->config) {
        snprintf(path, PATH_MAX, "%s", config_path);
        if (!hugging_face_read_labels(loading->config, &loading->labels, loading->memory, err))
            return blame(path, err);
    }
    if (!loading->labels.count) {
        snprintf(path, PATH_MAX, "%s", files->model_path);
        if (!read_embedded_labels(loading, err))
            return blame(path, err);
    }
    return loading->labels.count || !has_config || loading->config;
}

static bool has_axis_of(const struct shape *shape, size_t size)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == (int64_t)size)
            return true;
    return false;
}

/* For Triton's classification extension, which asks about any output of any model. */
static bool label_outputs(struct loading *loading, const struct head *head, struct error *err)
{
    size_t n_outputs = loading->sources->info->n_outputs;
    if (!loading->labels.count)
        return true;
    struct labels *all = region_new(loading->memory, n_outputs, sizeof *all);
    if (!all)
        return error_no_memory(err);
    for (size_t i = 0; i < n_outputs; i++) {
        if (loading->outcome->labels && loading->outcome->labels[i].count)
            all[i] = loading->outcome->labels[i];
        else if (head && head->task == TASK_CLASSIFY && head->outputs[0] == i &&
                 head->labels.count && !head->is_binary)
            all[i] = head->labels;
        else if (n_outputs == 1 || has_axis_of(&loading->outputs[i].shape, loading->labels.count))
            all[i] = loading->labels;
    }
    loading->outcome->labels = all;
    return true;
}

/* The recipe. */

static bool read_hint(struct loading *loading, const struct port *input, size_t index,
                      struct wishes *wishes, struct error *err)
{
    const struct side_files *files = &loading->sources->files;
    char *path = loading->hint_path;
    if (files->model_path && side_files_find(files, "preprocessor_config.json", path)) {
        json_t *config = read_json(path, err);
        bool ok = config && (hugging_face_read_processor(config, wishes, err) || blame(path, err));
        json_decref(config);
        return ok;
    }
    path[0] = '\0';
    ultralytics_wish(&loading->ultralytics, wishes);
    /* Bytes are fed as they are, as TFLite's own libraries do. */
    return !loading->tflite || input->dtype == DTYPE_U8 ||
           tflite_notes_read_normalization(&loading->notes, index, wishes, err) ||
           blame(files->model_path, err);
}

/* The setting overrides a hint key by key, or replaces it if it gives the model's numbers. */
static bool gather_wishes(struct loading *loading, const struct port *input, struct vision *vision,
                          struct wishes *wishes, struct error *err)
{
    struct json_spot setting = loading->sources->setting;
    const struct wishes blank = *wishes;
    if (setting.value && !wishes_json_apply(setting, wishes, err))
        return false;
    if (wishes->has_values)
        return true;
    *wishes = blank;
    struct error fault;
    if (!read_hint(loading, input, vision->input, wishes, &fault)) {
        size_t length = strlen(fault.message);
        snprintf(fault.message + length, sizeof fault.message - length,
                 "; set \"image\" in the model's inferd.json to take its place");
        vision->recipe_fault = warn(loading, &fault);
    }
    if (input->dtype == DTYPE_U8 && input->meaning.quantum == 0) /* its graph normalises */
        wishes_set_values(wishes, 0, 255, (float[3]){0}, (float[]){1, 1, 1});
    return !setting.value || wishes_json_apply(setting, wishes, err);
}

/* Shapes that follow the image's size are known once the model is bound to it. */
static void settle_output_shapes(struct loading *loading, const struct image_recipe *recipe)
{
    const struct model_info *info = loading->sources->info;
    bool is_settled = true;
    for (size_t i = 0; i < info->n_outputs; i++) {
        struct shape *shape = &loading->outputs[i].shape;
        if (shape->rank > 0 && shape->dims[0] < 0)
            shape->dims[0] = 1;
        is_settled &= shape_is_valid(shape);
    }
    struct shape input = intake_shape(recipe, 1);
    struct error fault = {0};
    SCOPED(sample) sample = {0};
    if (is_settled || !loading->sources->model || !image_recipe_check(recipe, &fault))
        return;
    bool is_bound = sample_init_unfilled(&sample, loading->sources->model, &input, &fault);
    loading->lacks_memory |= fault.code == ERROR_NO_MEMORY;
    const struct tensor *bound = is_bound ? binding_info(sample.binding)->outputs : NULL;
    for (size_t i = 0; bound && i < info->n_outputs; i++)
        loading->outputs[i].shape = bound[i].shape;
}

static bool check_lone_image(const struct model_info *info, struct error *err)
{
    if (info->n_inputs > 1)
        return error_set(err, ERROR_INVALID, "it needs other inputs beside the image; call infer");
    return info->inputs[0].shape.dims[0] <= 1 ||
           error_set(err, ERROR_INVALID, "it takes only batches of %" PRId64 " images; call infer",
                     info->inputs[0].shape.dims[0]);
}

static void label_head(struct loading *loading, struct vision *vision)
{
    const struct labels *set = loading->outcome->labels;
    struct head *head = &vision->head;
    size_t output = head->outputs[head->boxes == BOXES_SSD ? SSD_CLASSES : 0];
    bool is_set = set && set[output].count;
    struct error fault;
    if (!is_set && loading->labels_fault) {
        vision->head_fault = loading->labels_fault;
    } else if (!head_take_labels(head, loading->outputs, is_set ? set[output] : loading->labels,
                                 loading->memory, &fault)) {
        blame(is_set ? "label_filename" : loading->labels_path, &fault);
        vision->head_fault = warn(loading, &fault);
    }
}

static bool find_head(struct loading *loading, struct vision *vision, const struct wishes *wishes,
                      struct error *err)
{
    const struct model_info *info = loading->sources->info;
    if (check_lone_image(info, err)) {
        settle_output_shapes(loading, &vision->recipe);
        if (head_choose(&vision->head, loading->outputs, info->n_outputs, &vision->recipe, wishes,
                        loading->labels.count, err)) {
            label_head(loading, vision);
            return true;
        }
    }
    vision->head_fault = keep(loading, err);
    bool was_asked_for =
        wishes->output || wishes->boxes != BOXES_AUTO || wishes->activation != ACTIVATION_AUTO;
    return !was_asked_for || json_spot_blame(loading->sources->setting, err);
}

/* What the user set for us must work. Anything else only keeps images from being taken. */
static bool note_recipe_fault(struct loading *loading, struct vision *vision, struct error *err)
{
    if (vision->recipe_fault)
        return true;
    if (loading->sources->setting.value)
        return json_spot_blame(loading->sources->setting, err);
    if (loading->hint_path[0])
        blame(loading->hint_path, err);
    vision->recipe_fault = loading->hint_path[0] ? warn(loading, err) : keep(loading, err);
    return true;
}

static bool fit(struct loading *loading, struct vision *vision, struct error *err)
{
    struct port input = loading->sources->info->inputs[vision->input];
    if (loading->tflite && dtype_is_integer(input.dtype))
        tflite_notes_read_quantization(&loading->notes, false, vision->input, &input.meaning);
    struct wishes wishes = WISHES_NONE;
    wishes.is_multi_label = hugging_face_is_multi_label(loading->config);
    wishes.is_usually_nchw = strcmp(input.name, "pixel_values") == 0; /* as transformers has it */
    if (!gather_wishes(loading, &input, vision, &wishes, err))
        return false;
    if (!intake_fit_shape(&vision->recipe, &input, &wishes, err)) {
        vision->recipe.width = vision->recipe.height = 0;
        return note_recipe_fault(loading, vision, err);
    }
    if (!find_head(loading, vision, &wishes, err))
        return false;
    bool is_yolo = vision->head.task == TASK_DETECT && vision->head.boxes != BOXES_SSD;
    return intake_fit_values(&vision->recipe, &input, &wishes, is_yolo, err) ||
           note_recipe_fault(loading, vision, err);
}

bool vision_load(const struct vision_sources *sources, struct vision_outcome *outcome,
                 struct region *memory, struct error *err)
{
    SCOPED(loading) loading = {.sources = sources, .outcome = outcome, .memory = memory};
    const struct port *input = intake_find(sources->info, sources->setting.value);
    if (!open_model_file(&loading, input, err))
        return false;
    if (!read_labels(&loading, err))
        loading.labels_fault = warn(&loading, err);

    if (!input && sources->setting.value) {
        error_record(err, ERROR_INVALID,
                     "the model must have one input of FP32, FP16, UINT8 or INT8 that is [N,C,H,W] "
                     "or [N,H,W,C], with 1 or 3 channels");
        return json_spot_blame(sources->setting, err);
    }
    struct vision *vision = input ? region_new(memory, 1, sizeof *vision) : NULL;
    if (input && !vision)
        return error_no_memory(err);
    if (vision) {
        vision->input = (size_t)(input - sources->info->inputs);
        if (!fit(&loading, vision, err))
            return false;
    }
    outcome->vision = vision;
    return label_outputs(&loading, vision ? &vision->head : NULL, err) &&
           (!loading.lacks_memory || error_no_memory(err));
}

void vision_print(const struct vision *vision, struct buffer *out)
{
    static const char *const tasks[] = {
        [TASK_NONE] = "null", [TASK_CLASSIFY] = "\"classify\"", [TASK_DETECT] = "\"detect\""};
    const struct image_recipe *recipe = &vision->recipe;
    buffer_printf(out, ",\"image\":{\"task\":%s,", tasks[vision->head.task]);
    if (recipe->width)
        buffer_printf(out, "\"width\":%" PRIu32 ",\"height\":%" PRIu32, recipe->width,
                      recipe->height);
    else
        buffer_puts(out, "\"width\":null,\"height\":null");
    const char *fault = vision->recipe_fault;
    if (!fault && vision->head.task != TASK_NONE)
        fault = vision->head_fault;
    if (fault) {
        buffer_puts(out, ",\"error\":");
        json_string_print(out, fault);
    }
    buffer_puts(out, "}");
}
