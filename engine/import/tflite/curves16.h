/* engine/import/tflite/curves16.h: the integer LSTM's activations, as tables with the very
 * roundings of TFLite's 16-bit fixed point. */
#pragma once
#include <stdint.h>

enum { CURVE16_ENTRIES = 1 << 16, CURVE16_MAX_WHOLE_BITS = 6 };

/* Entry (uint16_t)x is for an x with that many bits before its point. Results count 2^-15. */
void curve16_logistic(int16_t *table, int whole_bits);
void curve16_tanh(int16_t *table, int whole_bits);
