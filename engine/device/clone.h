/* engine/device/clone.h: copies a graph, for each device to optimise in its own way. */
#pragma once
#include "engine/ir/graph.h"

/* The copy shares nothing with the original, whose children it has too. */
struct graph *graph_clone(const struct graph *graph, struct error *err);
