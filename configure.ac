AC_PREREQ([2.69])
AC_INIT([inferd], [0.1.0])
AC_CONFIG_SRCDIR([base/error.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall])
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
PKG_CHECK_MODULES([MHD], [libmicrohttpd >= 0.9.73])
PKG_CHECK_MODULES([GNUTLS], [gnutls >= 3.6])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.11])
PKG_CHECK_MODULES([OPENBLAS], [openblas])
PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c >= 1.3])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 236])
AC_PATH_PROGS([PROTOC_C], [protoc-c protoc])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing; install protobuf-c-compiler])])

dnl Only "make check" needs these two.
PKG_CHECK_MODULES([CHECK], [check >= 0.13], [have_check=yes], [have_check=no])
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

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST])])
AS_CASE([$enable_sanitizers], [yes], [enable_sanitizers=address,undefined])
AS_CASE([$enable_sanitizers], [""|no], [],
    [SANITIZER_CFLAGS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all"])
AC_SUBST([SANITIZER_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
