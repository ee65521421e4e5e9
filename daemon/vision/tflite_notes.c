#include "daemon/vision/tflite_notes.h"

#include <string.h>

#include "daemon/util/text_file.h"
#include "daemon/vision/zip.h"
#include "engine/import/tflite/schema.h"

/* The fields' numbers in the model's schema, and then in its metadata's. */
enum { MODEL_METADATA = 6, ENTRY_NAME = 0, ENTRY_BUFFER = 1 };
enum { METADATA_SUBGRAPHS = 3, METADATA_INPUTS = 2, METADATA_OUTPUTS = 3 };
enum { PORT_PROCESS_UNITS = 4, PORT_FILES = 6 };
enum { UNIT_KIND, UNIT_OPTIONS, KIND_NORMALIZATION = 1 };
enum { NORMALIZATION_MEAN, NORMALIZATION_STD };
enum { FILE_NAME, FILE_KIND = 2, KIND_AXIS_LABELS = 2, KIND_VALUE_LABELS = 3 };

static struct flat_table table_or_none(struct flat_vector tables, size_t index)
{
    return index < tables.count ? flat_table_at(tables, index)
                                : (struct flat_table){.file = tables.file};
}

static struct flat_vector find_metadata(struct flat_table model)
{
    static const char wanted[] = "TFLITE_METADATA";
    struct flat_vector entries = flat_tables(model, MODEL_METADATA);
    for (size_t i = 0; i < entries.count; i++) {
        struct flat_table entry = flat_table_at(entries, i);
        struct flat_vector name = flat_vector(entry, ENTRY_NAME, 1);
        if (name.count != strlen(wanted) || memcmp(name.bytes, wanted, name.count) != 0)
            continue;
        struct flat_table buffer =
            table_or_none(flat_tables(model, MODEL_BUFFERS), flat_u32(entry, ENTRY_BUFFER));
        if (flat_u64(buffer, BUFFER_OFFSET) > 1)
            return flat_range(model.file, flat_u64(buffer, BUFFER_OFFSET),
                              flat_u64(buffer, BUFFER_SIZE));
        return flat_vector(buffer, BUFFER_DATA, 1);
    }
    return (struct flat_vector){.file = model.file};
}

void tflite_notes_open(struct tflite_notes *notes, const uint8_t *bytes, size_t size_bytes)
{
    *notes = (struct tflite_notes){.metadata.file = &notes->metadata_file};
    struct flat_table model = flat_open(&notes->file, bytes, size_bytes);
    notes->subgraph = table_or_none(flat_tables(model, MODEL_SUBGRAPHS), 0);
    /* Damage here must not keep the quantisation from being read. */
    struct flat_file searched = notes->file;
    model.file = &searched;
    struct flat_vector stored = find_metadata(model);
    if (stored.count) {
        struct flat_table root = flat_open(&notes->metadata_file, stored.bytes, stored.count);
        notes->metadata = table_or_none(flat_tables(root, METADATA_SUBGRAPHS), 0);
    }
    if (searched.fault)
        notes->metadata_file.fault = searched.fault;
}

void tflite_notes_read_quantization(struct tflite_notes *notes, bool is_output, size_t port,
                                    struct meaning *meaning)
{
    struct flat_vector ports = flat_vector(
        notes->subgraph, is_output ? SUBGRAPH_OUTPUTS : SUBGRAPH_INPUTS, sizeof(int32_t));
    if (port >= ports.count)
        return;
    struct flat_table tensor = table_or_none(flat_tables(notes->subgraph, SUBGRAPH_TENSORS),
                                             (size_t)flat_i32_at(ports, port));
    struct flat_table quantization = flat_table(tensor, TENSOR_QUANTIZATION);
    struct flat_vector scales = flat_vector(quantization, QUANTIZATION_SCALES, sizeof(float));
    struct flat_vector zeros = flat_vector(quantization, QUANTIZATION_ZERO_POINTS, sizeof(int64_t));
    if (scales.count != 1 || !(flat_f32_at(scales, 0) > 0))
        return;
    meaning->quantum = flat_f32_at(scales, 0);
    meaning->zero_point = zeros.count ? (int32_t)flat_i64_at(zeros, 0) : 0;
}

static bool check_sound(const struct tflite_notes *notes, struct error *err)
{
    return !notes->metadata_file.fault ||
           error_set(err, ERROR_INVALID, "its metadata: %s", notes->metadata_file.fault);
}

static bool read_channels(struct flat_table options, size_t field, float numbers[3])
{
    struct flat_vector given = flat_vector(options, field, sizeof(float));
    if (given.count != 1 && given.count != 3)
        return false;
    for (size_t c = 0; c < 3; c++)
        numbers[c] = flat_f32_at(given, c % given.count);
    return true;
}

bool tflite_notes_read_normalization(struct tflite_notes *notes, size_t input,
                                     struct wishes *wishes, struct error *err)
{
    struct flat_table port = table_or_none(flat_tables(notes->metadata, METADATA_INPUTS), input);
    struct flat_vector units = flat_tables(port, PORT_PROCESS_UNITS);
    for (size_t i = 0; i < units.count; i++) {
        struct flat_table unit = flat_table_at(units, i);
        if (flat_u8(unit, UNIT_KIND) != KIND_NORMALIZATION)
            continue;
        struct flat_table options = flat_table(unit, UNIT_OPTIONS);
        float mean[3], std[3];
        if (!read_channels(options, NORMALIZATION_MEAN, mean) ||
            !read_channels(options, NORMALIZATION_STD, std))
            return error_set(err, ERROR_INVALID,
                             "its metadata has no mean and std for 1 or 3 channels");
        wishes_set_values(wishes, 0, 255, mean, std);
        break;
    }
    return check_sound(notes, err);
}

static bool extract_labels(const struct tflite_notes *notes, struct flat_vector stored_name,
                           struct labels *labels, struct region *memory, struct error *err)
{
    const char *name = region_strndup(
        memory, stored_name.count ? (const char *)stored_name.bytes : "", stored_name.count);
    if (!name)
        return error_no_memory(err);
    char *text;
    size_t size_bytes;
    if (zip_extract(notes->file.bytes, notes->file.size, name, LABELS_MAX_BYTES, memory, &text,
                    &size_bytes, err) &&
        (text = text_file_decode(text, size_bytes, memory, err)) &&
        labels_split(labels, text, memory, err))
        return true;
    error_prefix(err, "its embedded %.100s", name);
    return false;
}

bool tflite_notes_read_labels(struct tflite_notes *notes, struct labels *labels,
                              struct region *memory, struct error *err)
{
    struct flat_vector outputs = flat_tables(notes->metadata, METADATA_OUTPUTS);
    for (size_t i = 0; i < outputs.count; i++) {
        struct flat_vector files = flat_tables(flat_table_at(outputs, i), PORT_FILES);
        for (size_t j = 0; j < files.count; j++) {
            struct flat_table file = flat_table_at(files, j);
            uint8_t kind = flat_u8(file, FILE_KIND);
            if (kind == KIND_AXIS_LABELS || kind == KIND_VALUE_LABELS)
                return extract_labels(notes, flat_vector(file, FILE_NAME, 1), labels, memory, err);
        }
    }
    return check_sound(notes, err);
}
