EXTRA_DIST += \
	%D%/Containerfile \
	%D%/build-debs \
	%D%/debian \
	%D%/haproxy.cfg \
	%D%/kubernetes/deployment.yaml \
	%D%/kubernetes/serving-runtime.yaml \
	.dockerignore
