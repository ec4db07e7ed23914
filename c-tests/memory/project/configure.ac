AC_INIT([counter], [1])
AC_PROG_CC
AC_CHECK_FUNCS([pthread_create memcpy], [], [AC_MSG_ERROR([a function is missing])])
AC_CHECK_FUNC([no_such_function], [AC_MSG_ERROR([every function seems to exist])])
AC_CHECK_SIZEOF([long])
AC_RUN_IFELSE([AC_LANG_PROGRAM([], [return !UNTHREAD;])], [], [AC_MSG_ERROR([programs do not run])])
AC_OUTPUT
