/* Stands in for base/region.c in the programs that list it. Each object gets a block of its own, so
 * that the sanitizers see its ends, and so that any of them can be made to fail. */
#define REGION_EXACT_BLOCKS 1
#include "base/region.c" /* NOLINT(bugprone-suspicious-include): the same code, set otherwise */
