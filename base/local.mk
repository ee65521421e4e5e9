noinst_LIBRARIES += %D%/libbase.a
%C%_libbase_a_SOURCES = \
	%D%/blob.c %D%/blob.h \
	%D%/budget.c %D%/budget.h \
	%D%/buffer.c %D%/buffer.h \
	%D%/checked.h \
	%D%/clock.h \
	%D%/dtype.c %D%/dtype.h \
	%D%/error.c %D%/error.h \
	%D%/half.h \
	%D%/list.h \
	%D%/macros.h \
	%D%/mem.c %D%/mem.h \
	%D%/name_map.c %D%/name_map.h \
	%D%/poison.h \
	%D%/real.h \
	%D%/region.c %D%/region.h \
	%D%/tensor.c %D%/tensor.h \
	%D%/utf8.h \
	%D%/wire_field.c %D%/wire_field.h

base_libs = %D%/libbase.a -lm
