/* engine/device/op.h: how a GPU operator describes itself. It stands in for the engine's operator
 * of the same name, whose `check` and `infer` have already accepted the node and its shapes.
 *
 * Tensors are dense and row-major, as on the CPU. One may lie inside another, so an address is
 * aligned only to its element: test it before using wider loads. The engine's OP_STRIDED_OUTPUT and
 * `in_place_inputs` hold here too: honour out_row_stride, and expect the output to be such an
 * input. Whatever the engine's `is_view` or `is_window` accepts never gets here, and Identity,
 * Reshape, Flatten, Squeeze, Unsqueeze and Shape need no operator.
 *
 * All of a node's f32 operands are stored as one type, `floats`: DTYPE_F32, or under fp16 mostly
 * DTYPE_F16. So a float kernel is a template on the storage type, and computes in float. The engine
 * keeps in f32 the nodes whose floats come from integers, become integers, or meet a constant
 * beyond a half's range, and converts between. Where such a value must become a half, as a mask
 * does, finite numbers saturate at 65504 and infinities stay: add it to scores in float.
 *
 * The module takes no symbol from the daemon: it has its own copies of base/ and of the few engine
 * files that cuda/local.mk lists. So tell operators apart by name, never by address. */
#pragma once
#include "engine/device/precision.h"
#include "engine/ops/ops.h"

/* One GPU. It is the calling thread's current device in every call below. */
struct cuda_device {
    int ordinal;
    char name[256];
    int capability; /* 75 for sm_75 */
    int n_multiprocessors;
    /* INFERD_CUDA_TENSOR_CORES=0 leaves the plain kernels alone; INFERD_CUDA_LIBRARIES=0 leaves out
     * cuBLASLt and cuDNN. */
    bool uses_tensor_cores, uses_libraries;
};

/* A node at load. Its types say f32 whatever `floats` is, and its constants are on the host. Sizes,
 * and even ranks, may be unknown. */
struct cuda_node {
    const struct node *node;
    const struct cuda_device *device;
    enum precision precision; /* PRECISION_FP16 exactly when `floats` is DTYPE_F16 */
    enum dtype floats;
};

/* What `prepare` makes, in two blocks from malloc; either may be NULL. The caller frees both, even
 * after a failure. */
struct cuda_prepared {
    void *weights; /* uploaded once, to an address aligned to 256 bytes */
    size_t weight_bytes;
    void *host;             /* stays on the host for as long as the model */
    unsigned packed_inputs; /* constants that steps get no data for */
};

/* What `tune` chose for a step. It starts as zeros, which must be a choice that always works. */
struct cuda_choice {
    int64_t numbers[6];
    const void *plan; /* the tuner's own, which it keeps for as long as the process */
};

struct cuda_step {
    const void *attrs;
    const struct cuda_device *device;
    enum precision precision;
    enum dtype floats;
    const void *weights, *host; /* see cuda_prepared; the first is on the device */
    const void *table;          /* on the device, for `launch`: see `fill_table` */
    struct cuda_choice choice;

    /* An f32 operand has the type `floats` here, and an absent one DTYPE_NONE. The data of the
     * engine's `deciding_inputs` and of `host_inputs` is on the host, in its true type, and is
     * there in every call. All other data is on the device, and is there only for `launch`. */
    size_t n_in, n_out;
    const struct tensor *in, *out;
    size_t out_row_stride; /* elements from one row to the next, or 0 */

    void *workspace; /* aligned to 256 bytes, and holding rubbish */
    /* On the device. A kernel that meets what the CPU would refuse, such as an index out of range,
     * stores 1 here and stays within its tensors. The CPU then repeats the run, for the message. */
    int *fault;
    struct CUstream_st *stream; /* a cudaStream_t */
};

struct cuda_op {
    const char *name; /* the engine's */
    /* Inputs that are read on the host, such as scales. Unless each is constant or absent, the node
     * stays on the CPU. */
    unsigned host_inputs;

    /* Whether it runs the node for every shape that may come. No tensor of a step has 2^31 elements
     * or more. It is asked with `floats` as DTYPE_F32, and under fp16 also as DTYPE_F16: if it
     * takes only the first, the node runs so. Of several operators of a name, the first that does
     * wins. */
    bool (*supports)(const struct cuda_node *node);
    /* Optional, once per model. Constants that it does not pack are uploaded as they are. */
    bool (*prepare)(const struct cuda_node *node, struct cuda_prepared *out, struct error *err);
    /* Optional, once per set of shapes, before `workspace_bytes`; several threads may be in it. It
     * may allocate, launch on the step's stream and wait for it. A candidate that fails is no
     * failure: return false only if the context is poisoned. */
    bool (*tune)(const struct cuda_step *step, struct cuda_choice *choice, struct error *err);
    /* Optional. SIZE_MAX declines these shapes, and the whole run goes to the CPU. */
    size_t (*workspace_bytes)(const struct cuda_step *step);
    /* Optional, both or neither: a table that the host works out once per set of shapes. */
    size_t (*table_bytes)(const struct cuda_step *step);
    bool (*fill_table)(const struct cuda_step *step, void *table, struct error *err);
    /* Queues the work on the step's stream, which may be under capture: no allocation, no waiting
     * and no copy from the host. Several threads may launch one step at once. The caller checks
     * cudaGetLastError. It is not called when all outputs are empty, but an input may be. */
    bool (*launch)(const struct cuda_step *step, struct error *err);
};
