/* engine/device/audit.h: compares a GPU's results with the CPU's. */
#pragma once
#include "engine/device/plan.h"
#include "engine/ir/evaluate.h"

/* The relative L2 error that rounding normally stays within. */
double precision_bound(enum precision precision);

/* Whether it has an element that is not NaN. */
bool tensor_has_number(const struct tensor *tensor);

/* The relative L2 error of floats. It is infinite if the shapes differ, if integers do, or if an
 * infinity or NaN is not matched by the same. */
double tensor_difference(const struct tensor *got, const struct tensor *want,
                         enum precision precision);

/* As a slot's watcher, it has the CPU repeat each of the GPU's steps from the GPU's own inputs. So
 * errors do not add up, and a wrong kernel fails the run with ERROR_INTERNAL, under its node's
 * name. It needs the weights' originals. */
struct audit {
    struct step_watcher watcher;
    struct gpu_slot *slot;
    enum precision precision;
    struct evaluator evaluator;
    struct region region;    /* for the current step */
    struct tensor *expected; /* its operands on the host, or NULL if it is not audited */
};

void audit_init(struct audit *audit, struct gpu_slot *slot, const struct kernels *kernels,
                enum precision precision);
void audit_clear(struct audit *audit);
