engine_sources += \
	%D%/child.c %D%/child.h \
	%D%/import.c %D%/import.h \
	%D%/indexing.c %D%/indexing.h \
	%D%/shorthand.c %D%/shorthand.h %D%/sizes.h \
	%D%/spatial.c %D%/spatial.h \
	%D%/unsupported.c %D%/unsupported.h

include %D%/onnx/local.mk
include %D%/tflite/local.mk
