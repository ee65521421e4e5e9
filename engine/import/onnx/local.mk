onnx_units = \
	%D%/activations.c \
	%D%/attention.c \
	%D%/function.c \
	%D%/half_floats.c \
	%D%/geometry.c \
	%D%/initializer.c \
	%D%/location.c \
	%D%/known.c \
	%D%/lower_attention.c \
	%D%/lower_control.c \
	%D%/lower_einsum.c \
	%D%/lower_elementwise.c \
	%D%/lower_fused.c \
	%D%/lower_indexing.c \
	%D%/lower_layers.c \
	%D%/lower_losses.c \
	%D%/lower_movement.c \
	%D%/lower_pooling.c \
	%D%/lower_quantized.c \
	%D%/lower_recurrent.c \
	%D%/lower_sampling.c \
	%D%/lower_signal.c \
	%D%/lower_statistics.c \
	%D%/model_file.c \
	%D%/node.c \
	%D%/onnx.c \
	%D%/operators.c \
	%D%/scope.c \
	%D%/wire.c
engine_sources += $(onnx_units) \
	%D%/activations.h %D%/attention.h \
	%D%/function.h %D%/half_floats.h %D%/known.h %D%/scope.h \
	%D%/geometry.h %D%/initializer.h %D%/location.h %D%/model_file.h %D%/node.h \
	%D%/operators.h %D%/wire.h

onnx_generated = %D%/onnx.pb-c.c %D%/onnx.pb-c.h
engine_generated += $(onnx_generated)
BUILT_SOURCES += $(onnx_generated)
CLEANFILES += $(onnx_generated)
EXTRA_DIST += %D%/onnx.proto

%D%/onnx.pb-c.c: %D%/onnx.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $(srcdir)/%D%/onnx.proto
%D%/onnx.pb-c.h: %D%/onnx.pb-c.c
	@touch -c $@

# BUILT_SOURCES does not cover a target that is made by name, as in "make inferd".
$(onnx_units:.c=.o): %D%/onnx.pb-c.h
