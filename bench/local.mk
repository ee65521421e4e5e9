noinst_PROGRAMS += %D%/json_speed
%C%_json_speed_SOURCES = %D%/json_speed.c
%C%_json_speed_LDADD = $(protocol_libs) $(base_libs)
EXTRA_DIST += %D%/agree.py %D%/batching.py %D%/grpc_speed.py %D%/peers.py %D%/photo.py %D%/race.py %D%/served.py \
	%D%/agree_on_gpu.py %D%/agree_on_photos.py %D%/report.py %D%/requirements.txt \
	%D%/scaling.py %D%/serving.py %D%/start.py %D%/topk.py %D%/triton_peer.py

noinst_PROGRAMS += %D%/socket_speed
%C%_socket_speed_SOURCES = %D%/socket_speed.c
%C%_socket_speed_LDADD = $(client_libs) $(base_libs)
%C%_socket_speed_LDFLAGS = $(client_ldflags)

noinst_PROGRAMS += %D%/layout_speed
%C%_layout_speed_SOURCES = %D%/layout_speed.c
%C%_layout_speed_LDADD = $(engine_libs)

noinst_PROGRAMS += %D%/engine_speed
%C%_engine_speed_SOURCES = %D%/engine_speed.c
%C%_engine_speed_LDADD = $(engine_libs)

include %D%/gpu/local.mk
