/* engine/import/tflite/recurrent.h: what the lowerings of the float and the integer LSTM share. */
#pragma once
#include "engine/import/tflite/quantized.h"

/* An LSTM's parameters, counted from its first. Each group is input, forget, cell and output gate,
 * except that the cell gate has no peephole. */
enum { LSTM_WEIGHTS = 0, LSTM_RECURRENT = 4, LSTM_PEEPHOLES = 8, LSTM_BIASES = 11 };
enum { LSTM_PROJECTION = 15, LSTM_PARAMETERS = 17 };
enum { LSTM_OPTION_ACTIVATION, LSTM_OPTION_CELL_CLIP };

/* Refuses, as `what`, any input in [begin, end) that is present. */
void recurrent_refuse_inputs(struct operation *op, size_t begin, size_t end, const char *what);
/* An input that must be present; or NULL, after refusing. */
struct tflite_tensor *recurrent_parameter(struct operation *op, size_t index);
/* A variable with an axis for time; NULL while it is all zeros, which fit a batch of any size. */
struct value *recurrent_read_state(struct operation *op, size_t index, bool batch_first);
void recurrent_write_state(struct operation *op, size_t index, struct value *state,
                           bool batch_first);

/* The one direction of an LSTM whose input is int8. */
struct value *integer_lstm(struct operation *op, struct value *x, bool batch_first);
