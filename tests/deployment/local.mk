EXTRA_DIST += \
	%D%/boot \
	%D%/check_haproxy.py \
	%D%/check_manifests.py \
	%D%/check_packages.py \
	%D%/check_systemd.py \
	%D%/container.py \
	%D%/digits.py \
	%D%/validate_manifests.py
