engine_sources += \
	%D%/allowance.c %D%/allowance.h \
	%D%/evaluate.c %D%/evaluate.h \
	%D%/graph.c %D%/graph.h \
	%D%/op.c %D%/op.h \
	%D%/print.c %D%/print.h \
	%D%/step.c %D%/step.h \
	%D%/type.c %D%/type.h
