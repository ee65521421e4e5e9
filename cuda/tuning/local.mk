cuda_kernels += %D%/samples.cu
cuda_host += \
	%D%/contest.cc \
	%D%/cublaslt.cc \
	%D%/cudnn.cc \
	%D%/notebook.cc \
	%D%/own.cc \
	%D%/trial.cc \
	%D%/tune.cc
cuda_headers += \
	%D%/candidate.h \
	%D%/contest.h \
	%D%/cudnn_api.h \
	%D%/library.h \
	%D%/notebook.h \
	%D%/samples.h \
	%D%/trial.h \
	%D%/tune.h
