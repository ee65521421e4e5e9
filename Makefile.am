AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir) \
	$(UV_CFLAGS) $(MHD_CFLAGS) $(GNUTLS_CFLAGS) $(JANSSON_CFLAGS) $(OPENBLAS_CFLAGS) $(PROTOBUF_C_CFLAGS) \
	$(SYSTEMD_CFLAGS) $(NGHTTP2_CFLAGS) $(ZLIB_CFLAGS) $(IMAGE_CFLAGS) $(CHECK_CFLAGS)
# No contraction: a result must not depend on where the compiler chose to fuse a multiply.
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -ffp-contract=off -fno-math-errno $(WERROR_CFLAGS) $(SANITIZER_CFLAGS)
ARFLAGS = cr

bin_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
check_LIBRARIES =
check_DATA =
check_SCRIPTS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE README.md CONTRIBUTING.md docs
.PHONY: check-threads gpu-bundle

include base/local.mk
include kernels/local.mk
include engine/local.mk
include cuda/local.mk
include protocol/local.mk
include daemon/local.mk
include client/local.mk
include systemd/local.mk
include packaging/local.mk
include examples/local.mk
include bench/local.mk
include scripts/local.mk
include tests/local.mk
