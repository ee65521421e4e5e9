cuda_kernels += %D%/direct.cu %D%/gemm.cu
cuda_host += %D%/conv.cc %D%/layer.cc %D%/matmul.cc %D%/method.cc %D%/qconv.cc
cuda_host += engine/ir/type.c
cuda_headers += %D%/layer.h %D%/numbers.cuh %D%/ops.h %D%/warp_product.cuh
