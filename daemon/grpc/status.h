/* daemon/grpc/status.h: the methods that only tell: health, metadata and statistics. */
#pragma once
#include "daemon/grpc/job.h"

void grpc_health_check(struct job *job);
void grpc_health_watch(struct job *job);
void grpc_server_live(struct job *job);
void grpc_server_ready(struct job *job);
void grpc_server_metadata(struct job *job);
void grpc_model_ready(struct job *job);
void grpc_model_metadata(struct job *job);
void grpc_model_config(struct job *job);
void grpc_statistics(struct job *job);
