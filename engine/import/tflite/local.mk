engine_sources += \
	%D%/curves16.c %D%/curves16.h \
	%D%/integer_lstm.c \
	%D%/recurrent.h \
	%D%/flatbuffer.c %D%/flatbuffer.h \
	%D%/flexbuffer.c %D%/flexbuffer.h \
	%D%/hybrid.c %D%/hybrid.h \
	%D%/integer.c %D%/integer.h \
	%D%/lower_control.c \
	%D%/lower_detection.c \
	%D%/lower_indexing.c \
	%D%/lower_layers.c \
	%D%/lower_math.c \
	%D%/lower_recurrent.c \
	%D%/lower_shapes.c \
	%D%/lower_slices.c \
	%D%/lower_spatial.c \
	%D%/lower_spectra.c \
	%D%/names.c %D%/names.h \
	%D%/operation.c %D%/operation.h \
	%D%/quantized.c %D%/quantized.h \
	%D%/schema.c %D%/schema.h \
	%D%/sparse.c %D%/sparse.h \
	%D%/tensors.c %D%/tensors.h \
	%D%/tflite.c
