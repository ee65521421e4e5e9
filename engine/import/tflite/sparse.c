/* The elements form a tree, with a level for each axis and then for each axis of a block. A level
 * has every index under each parent, or else lists them as compressed rows do. */
#include "engine/import/tflite/sparse.h"

#include <string.h>

enum { SPARSITY_ORDER, SPARSITY_BLOCK_AXES, SPARSITY_LEVELS };
enum { LEVEL_IS_LISTED, LEVEL_SIZE, LEVEL_SEGMENTS_TYPE, LEVEL_INDICES_TYPE = 4 };

struct numbers {
    struct flat_vector vector;
    size_t width;
};

struct level {
    size_t size, stride; /* in elements of the dense tensor */
    bool is_listed;
    struct numbers segments, indices;
};

struct tree {
    size_t n_levels, element_bytes;
    struct level levels[2 * MAX_RANK];
    struct flat_vector elements;
    uint8_t *dense;
};

/* A union, whose table follows its type. */
static struct numbers read_numbers(struct flat_table level, size_t type_field)
{
    static const size_t widths[] = {0, sizeof(int32_t), sizeof(uint16_t), sizeof(uint8_t)};
    uint8_t type = flat_u8(level, type_field);
    if (!type || type >= COUNT_OF(widths))
        return (struct numbers){0};
    return (struct numbers){flat_vector(flat_table(level, type_field + 1), 0, widths[type]),
                            widths[type]};
}

static size_t number_at(const struct numbers *numbers, size_t index)
{
    uint32_t number = 0;
    memcpy(&number, numbers->vector.bytes + index * numbers->width, numbers->width);
    return number;
}

static bool read_levels(struct tree *tree, const struct shape *shape, struct flat_table sparsity)
{
    struct flat_vector order = flat_i32s(sparsity, SPARSITY_ORDER);
    struct flat_vector block_axes = flat_i32s(sparsity, SPARSITY_BLOCK_AXES);
    struct flat_vector tables = flat_tables(sparsity, SPARSITY_LEVELS);
    size_t rank = (size_t)shape->rank, block_sizes[MAX_RANK] = {0};
    tree->n_levels = rank + block_axes.count;
    if (block_axes.count > rank || order.count != tree->n_levels || tables.count != order.count)
        return false;

    /* Backwards, so that the blocks' sizes are known before the axes that they divide. */
    unsigned seen = 0;
    for (size_t i = tree->n_levels; i-- > 0;) {
        struct flat_table table = flat_table_at(tables, i);
        size_t named = (size_t)flat_i32_at(order, i);
        if (named >= tree->n_levels || seen >> named & 1 || (named < rank) != (i < rank))
            return false;
        seen |= 1U << named;
        size_t axis = named < rank ? named : (size_t)flat_i32_at(block_axes, named - rank);
        if (axis >= rank || (i >= rank && block_sizes[axis]))
            return false;
        size_t size = (size_t)shape->dims[axis];
        size_t block = i < rank ? MAX(block_sizes[axis], 1) : flat_u32(table, LEVEL_SIZE);
        if (!block || size % block)
            return false;
        block_sizes[axis] = block;
        size_t stride = shape_span(shape, (int)axis + 1, shape->rank);
        tree->levels[i] = (struct level){
            .size = i < rank ? size / block : block,
            .stride = i < rank ? stride * block : stride,
            .is_listed = flat_u8(table, LEVEL_IS_LISTED),
            .segments = read_numbers(table, LEVEL_SEGMENTS_TYPE),
            .indices = read_numbers(table, LEVEL_INDICES_TYPE),
        };
    }
    return true;
}

/* Each level's places are visited in order, and end at a list or at the elements, so the work is in
 * proportion to the file. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the levels */
static bool scatter(const struct tree *tree, size_t depth, size_t place, size_t offset)
{
    if (depth == tree->n_levels) {
        size_t size = tree->element_bytes;
        if (place >= tree->elements.count / size)
            return false;
        memcpy(tree->dense + offset * size, tree->elements.bytes + place * size, size);
        return true;
    }
    const struct level *level = &tree->levels[depth];
    size_t begin = place * level->size, end = begin + level->size;
    if (level->is_listed) {
        if (place + 1 >= level->segments.vector.count)
            return false;
        begin = number_at(&level->segments, place);
        end = number_at(&level->segments, place + 1);
        if (begin > end || end > level->indices.vector.count)
            return false;
    }
    for (size_t child = begin; child < end; child++) {
        size_t index = level->is_listed ? number_at(&level->indices, child) : child - begin;
        if (index >= level->size ||
            !scatter(tree, depth + 1, child, offset + index * level->stride))
            return false;
    }
    return true;
}

bool sparse_expand(const struct tensor *dense, struct flat_table sparsity,
                   struct flat_vector elements)
{
    struct tree tree = {
        .element_bytes = dtype_size(dense->dtype), .elements = elements, .dense = dense->data};
    return read_levels(&tree, &dense->shape, sparsity) && scatter(&tree, 0, 0, 0);
}
