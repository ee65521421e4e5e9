daemon_sources += \
	%D%/access.c %D%/access.h \
	%D%/activation.c %D%/activation.h \
	%D%/api_keys.c %D%/api_keys.h \
	%D%/certificate.c %D%/certificate.h \
	%D%/door.h \
	%D%/entrance.c %D%/entrance.h \
	%D%/filling.c %D%/filling.h \
	%D%/hall.c %D%/hall.h \
	%D%/linger.c %D%/linger.h \
	%D%/listener.c %D%/listener.h \
	%D%/loop.c %D%/loop.h \
	%D%/pace.c %D%/pace.h \
	%D%/peer_name.c %D%/peer_name.h \
	%D%/request_id.c %D%/request_id.h \
	%D%/socket_file.c %D%/socket_file.h \
	%D%/stream.c %D%/stream.h
