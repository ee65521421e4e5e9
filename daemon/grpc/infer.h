/* daemon/grpc/infer.h: ModelInfer, and each message of ModelStreamInfer. */
#pragma once
#include "daemon/grpc/job.h"

void grpc_infer(struct job *job);
