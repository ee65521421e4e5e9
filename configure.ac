AC_PREREQ([2.69])
AC_INIT([inferd], [0.1.0])
AC_CONFIG_SRCDIR([base/error.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AC_PROG_CC
AM_PROG_AR
dnl Libtool builds libinferd alone.
LT_INIT([pic-only])
AC_CHECK_TOOL([OBJCOPY], [objcopy], [objcopy])
AM_CONDITIONAL([CROSS_COMPILING], [test "$cross_compiling" = yes])
AC_C_BIGENDIAN([AC_MSG_ERROR([model files and the wire formats need a little-endian host])], [:])

PKG_CHECK_MODULES([UV], [libuv >= 1.40])
PKG_CHECK_MODULES([MHD], [libmicrohttpd >= 0.9.75])
PKG_CHECK_MODULES([GNUTLS], [gnutls >= 3.6])
PKG_CHECK_MODULES([NGHTTP2], [libnghttp2 >= 1.40])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([IMAGE], [libjpeg libpng >= 1.6.31 libwebp])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.11])
PKG_CHECK_MODULES([OPENBLAS], [openblas])
PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c >= 1.3])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 236])
AC_PATH_PROGS([PROTOC_C], [protoc-c protoc])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing; install protobuf-c-compiler])])

dnl Only "make check" needs these.
PKG_CHECK_MODULES([CHECK], [check >= 0.13 libwebpmux], [have_check=yes], [have_check=no])
AC_ARG_VAR([PYTHON], [Python 3 with numpy, for the tests])
AC_CACHE_CHECK([for Python with numpy], [ac_cv_path_PYTHON],
    [AC_PATH_PROGS_FEATURE_CHECK([PYTHON], [python3],
        ["$ac_path_PYTHON" -c 'import numpy' 2>/dev/null &&
            ac_cv_path_PYTHON=$ac_path_PYTHON ac_path_PYTHON_found=:],
        [ac_cv_path_PYTHON=no])])
AC_SUBST([PYTHON], [$ac_cv_path_PYTHON])
AM_CONDITIONAL([CAN_TEST], [test "$have_check" = yes && test "$PYTHON" != no])

AS_IF([test "$host_cpu" = x86_64],
    [AC_DEFINE([HAVE_X86_KERNELS], [1], [Build the AVX2 and AVX-512 kernel sets.])])
AM_CONDITIONAL([HAVE_X86_KERNELS], [test "$host_cpu" = x86_64])
AS_IF([test "$host_cpu" = aarch64], [AC_DEFINE([HAVE_NEON_KERNELS], [1], [Build the NEON kernel set.])])
AM_CONDITIONAL([HAVE_NEON_KERNELS], [test "$host_cpu" = aarch64])

AC_ARG_ENABLE([simulated-avx512], [AS_HELP_STRING([--enable-simulated-avx512],
    [for tests: run the AVX-512 kernels slowly on any x86-64 CPU, through SIMDe])])
AS_IF([test "$enable_simulated_avx512" = yes],
    [AC_DEFINE([SIMULATED_AVX512], [1], [The AVX-512 kernel set is plain C.])
     AVX512_CFLAGS='-DVEC_SIMULATED -isystem $(top_srcdir)/tests/kernels/simulated -Wno-psabi'],
    [AVX512_CFLAGS='-mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl'])
AC_SUBST([AVX512_CFLAGS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST])])
AS_CASE([$enable_sanitizers], [yes], [enable_sanitizers=address,undefined])
AS_CASE([$enable_sanitizers], [""|no], [],
    [SANITIZER_CFLAGS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all"])
AC_SUBST([SANITIZER_CFLAGS])

dnl The CUDA module needs nvcc. Its emulated twin, for the tests, needs only the toolkit's headers.
AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=yes|no|emulated],
    [build the CUDA module, or only its emulated twin for the tests (default: if nvcc is found)])])
AC_ARG_VAR([NVCC], [the CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [flags for the CUDA compiler])
AC_ARG_VAR([CXX], [the C++ compiler, for the CUDA module])
AC_ARG_VAR([CXXFLAGS], [flags for the C++ compiler (default: CFLAGS)])
AS_CASE([$with_cuda], [""|yes|no|emulated], [],
    [AC_MSG_ERROR([--with-cuda takes yes, no or emulated; NVCC=PATH names a toolkit])])
have_cuda=no
AS_IF([test "$with_cuda" != no], [
    AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:/usr/local/cuda/bin])
    AC_CHECK_TOOLS([CXX], [g++ c++])
    : "${CXXFLAGS=$CFLAGS}"
    AC_MSG_CHECKING([for a CUDA toolkit of version 12 or later])
    AS_IF([test -n "$NVCC" && test -n "$CXX"], [
        cuda_root=$(dirname "$(dirname "$(realpath "$NVCC")")")
        dnl Debian's own toolkit has its headers and libraries in the system's folders.
        AS_IF([test "$cuda_root" != /usr], [CUDA_CPPFLAGS="-isystem $cuda_root/include"])
        CUDA_LIBS="-L$cuda_root/lib64 -L$cuda_root/lib -lcudart_static"
        printf '%s\n' '#include <cuda_runtime_api.h>' '#if CUDART_VERSION < 12000' '#error' '#endif' |
            $CXX $CUDA_CPPFLAGS -x c++ -E - >/dev/null 2>&AS_MESSAGE_LOG_FD && have_cuda=yes])
    AC_MSG_RESULT([$have_cuda])
    AS_IF([test -n "$with_cuda" && test $have_cuda = no],
        [AC_MSG_ERROR([--with-cuda needs nvcc 12 or later, and a C++ compiler])])])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([CUDA_LIBS])
AM_CONDITIONAL([HAVE_NVCC], [test $have_cuda = yes && test "$with_cuda" != emulated])
AM_CONDITIONAL([HAVE_CUDA_EMULATOR], [test $have_cuda = yes && test "$host_cpu" = x86_64])
dnl With --enable-werror, a kernel that spills registers fails the build.
AS_IF([test "$enable_werror" = yes],
    [NVCC_WERROR_FLAGS="-Werror all-warnings -Xptxas -warn-spills,-Werror"])
AC_SUBST([NVCC_WERROR_FLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
