//! What glibc's functions do to the program's memory. The names are those that ThreadSanitizer intercepts, their
//! fortified forms, and their close kin. `memcpy` and its kin are exports (`abi::memory::library`), and the
//! functions that we turn into system calls take their buffers from the table of system calls.
//!
//! A function that cannot block writes a result of fixed size before it is called, which spares a [`Call`].

use core::sync::atomic::AtomicU8;

use libc::{c_int, passwd, sigset_t, timespec, timeval, tm};
use unthread_engine::memory::cell::Kind;

use super::effects::Effect::{self, *};
use super::effects::RESULT;
use super::effects::Size::{self, *};
use super::effects::Success::*;
use crate::race::libc_locks::{EXIT_HANDLERS, FORK_HANDLERS, LOADER, MODULE_LIST};

const fn of<T>() -> Size {
    Bytes(size_of::<T>())
}

const INT: Size = of::<c_int>();
const WORD: Size = of::<usize>();
const SIGSET: Size = Bytes(8);
const TM: Size = of::<tm>();
const STAT: Size = of::<libc::stat>();
/// The five or six words of `hostent`, `group` and the like are written together, so their first stands for all.
const ENTRY: Size = WORD;
const WCHAR: usize = size_of::<libc::wchar_t>();

/// Defines variables that stand for state with no address that we know. A report shows their names.
macro_rules! hidden_state {
    ($($name:ident),*) => {
        $(static $name: AtomicU8 = AtomicU8::new(0);)*
    };
}

hidden_state!(ENVIRONMENT, RANDOM_SEED, RAND48_SEED, STRTOK_POSITION, HASH_TABLE, LOCALE);

#[rustfmt::skip]
pub const TABLE: &[(&str, &[Effect])] = &[
    // Memory and strings
    ("__mempcpy_chk", &[Read(1, Length(2)), Write(0, Length(2))]),
    ("bcopy", &[Read(0, Length(2)), Write(1, Length(2))]),
    ("__bzero __explicit_bzero_chk", &[Write(0, Length(1))]),
    ("memmem", &[Read(2, Length(3)), Read(0, Length(1))]),
    ("memrchr", &[Read(0, Length(2))]),
    ("stpncpy __stpncpy_chk", &[Read(1, TextUpTo(2)), Write(0, Length(2))]),
    ("__stpcpy_chk", &[Read(1, Text), Call(Always), Write(0, Text)]),
    ("__strncat_chk", &[Read(1, TextUpTo(2)), Call(Always), Write(0, Text)]),
    ("strlcpy strlcat __strlcpy_chk __strlcat_chk", &[Read(1, Text), Call(Always), Write(0, TextUpTo(2))]),
    ("__strdup textdomain", &[Read(0, Text)]),
    ("__strndup", &[Read(0, TextUpTo(1))]),
    ("strcasecmp", &[CompareLetters(None)]),
    ("strncasecmp", &[CompareLetters(Some(2))]),
    ("strchrnul rawmemchr", &[Call(Always), Read(0, UntilFound)]),
    ("strstr strcasestr strpbrk", &[Read(1, Text), Call(Always), Read(0, UntilFound)]),
    ("strspn strcspn", &[Read(1, Text), Call(Always), Read(0, Counted)]),
    ("strtok", &[Read(1, Text), MayWrite(0), Hidden(&STRTOK_POSITION, Kind::Write), Call(Positive), Read(RESULT, Text)]),
    ("strtok_r", &[Read(1, Text), MayWrite(0), Write(2, WORD), Call(Positive), Read(RESULT, Text)]),
    ("strxfrm strxfrm_l __strxfrm_l", &[Read(1, Text), Call(Always), Write(0, TextUpTo(2))]),
    ("strtol strtoul strtoll strtoull strtoimax strtoumax __isoc23_strtol __isoc23_strtoul __isoc23_strtoll \
      __isoc23_strtoull __isoc23_strtoimax __isoc23_strtoumax", &[Write(1, WORD), Call(Always), Read(0, UntilEnd(1))]),
    ("strtod strtof strtold", &[Read(0, Bytes(1)), Write(1, WORD)]),
    ("atoi atol atoll atof", &[Read(0, Bytes(1))]),
    ("strerror_r", &[Call(Positive), WriteIfReturned(1)]),
    ("__xpg_strerror_r confstr __confstr_chk", &[Call(Always), Write(1, TextUpTo(2))]),
    ("qsort qsort_r", &[Write(0, Items(1, 2))]),
    ("tsearch", &[Read(1, WORD), MayWrite(1)]),
    ("tfind", &[Read(1, WORD)]),
    ("tdelete", &[MayWrite(1)]),
    ("hsearch hcreate hdestroy", &[Hidden(&HASH_TABLE, Kind::Write)]),
    ("strsep insque remque", &[MayWrite(0)]),
    ("memccpy", &[Read(1, Bytes(1)), MayWrite(0)]),
    ("strcoll strverscmp", &[Read(0, Bytes(1)), Read(1, Bytes(1))]),
    ("getenv secure_getenv", &[Read(0, Text), Hidden(&ENVIRONMENT, Kind::Read)]),
    ("setenv unsetenv putenv clearenv", &[Hidden(&ENVIRONMENT, Kind::Write)]),
    ("setlocale", &[Locked(&LOCALE, Kind::Write)]),
    ("regcomp", &[Read(1, Text), Write(0, of::<libc::regex_t>())]),
    ("regexec", &[Read(0, WORD), Read(1, Bytes(1)), Call(Zero), Write(3, Array(2, size_of::<libc::regmatch_t>()))]),
    ("regerror", &[Call(Always), Write(2, TextUpTo(3))]),
    ("regfree", &[Write(0, of::<libc::regex_t>())]),
    ("_obstack_begin _obstack_begin_1 _obstack_newchunk", &[Write(0, Bytes(40))]),

    // Wide strings
    ("wcslen wcsdup", &[Read(0, Wide)]),
    ("wcscmp wcscoll wcsstr", &[Read(0, Bytes(WCHAR)), Read(1, Bytes(WCHAR))]),
    ("wcschr wcsrchr", &[Read(0, Bytes(WCHAR))]),
    ("wmemcmp", &[Read(0, Array(2, WCHAR)), Read(1, Array(2, WCHAR))]),
    ("wcsnlen", &[Read(0, WideUpTo(1))]),
    ("wcscpy wcscat __wcscpy_chk __wcscat_chk", &[Read(1, Wide), Call(Always), Write(0, Wide)]),
    ("wcsncat __wcsncat_chk", &[Read(1, WideUpTo(2)), Call(Always), Write(0, Wide)]),
    ("wcsncpy __wcsncpy_chk", &[Read(1, WideUpTo(2)), Write(0, Array(2, WCHAR))]),
    ("wmemcpy wmemmove __wmemcpy_chk __wmemmove_chk", &[Read(1, Array(2, WCHAR)), Write(0, Array(2, WCHAR))]),
    ("wmemset __wmemset_chk", &[Write(0, Array(2, WCHAR))]),
    ("wcsxfrm wcsxfrm_l __wcsxfrm_l", &[Read(1, Wide), Call(Always), Write(0, WideUpTo(2))]),
    ("mbstowcs __mbstowcs_chk", &[Call(Positive), Read(1, Length(RESULT)), Write(0, Array(RESULT, WCHAR))]),
    ("mbsrtowcs mbsnrtowcs __mbsrtowcs_chk __mbsnrtowcs_chk", &[Read(1, WORD), Call(Positive), Write(0, Array(RESULT, WCHAR))]),
    ("wcstombs wcsrtombs wcsnrtombs wcrtomb __wcstombs_chk __wcsrtombs_chk __wcsnrtombs_chk __wcrtomb_chk",
        &[Call(Positive), Write(0, Length(RESULT))]),
    ("wctomb __wctomb_chk", &[Call(NotNegative), Write(0, IntLength(RESULT))]),
    ("iconv", &[Write(2, WORD), Write(4, WORD), Follow(1), Read(1, LengthAt(2))]),

    // Formatted output
    ("printf", &[Stdout, Variadic(1), Print(0)]),
    ("vprintf", &[Stdout, Print(0)]),
    ("__printf_chk", &[Stdout, Variadic(2), Print(1)]),
    ("__vprintf_chk", &[Stdout, Print(1)]),
    ("fprintf", &[Variadic(2), Print(1), Stream(0)]),
    ("vfprintf", &[Print(1), Stream(0)]),
    ("__fprintf_chk", &[Variadic(3), Print(2), Stream(0)]),
    ("__vfprintf_chk", &[Print(2), Stream(0)]),
    ("dprintf syslog", &[Variadic(2), Print(1)]),
    ("vdprintf vsyslog", &[Print(1)]),
    ("__dprintf_chk __syslog_chk", &[Variadic(3), Print(2)]),
    ("__vdprintf_chk __vsyslog_chk", &[Print(2)]),
    ("asprintf", &[Variadic(2), Print(1), Write(0, WORD)]),
    ("vasprintf", &[Print(1), Write(0, WORD)]),
    ("__asprintf_chk", &[Variadic(3), Print(2), Write(0, WORD)]),
    ("__vasprintf_chk", &[Print(2), Write(0, WORD)]),
    ("sprintf", &[Variadic(2), Print(1), Call(NotNegative), Write(0, Counted)]),
    ("vsprintf", &[Print(1), Call(NotNegative), Write(0, Counted)]),
    ("__sprintf_chk", &[Variadic(4), Print(3), Call(NotNegative), Write(0, Counted)]),
    ("__vsprintf_chk", &[Print(3), Call(NotNegative), Write(0, Counted)]),
    ("snprintf", &[Variadic(3), Print(2), Call(NotNegative), Write(0, TextUpTo(1))]),
    ("vsnprintf", &[Print(2), Call(NotNegative), Write(0, TextUpTo(1))]),
    ("__snprintf_chk", &[Variadic(5), Print(4), Call(NotNegative), Write(0, TextUpTo(1))]),
    ("__vsnprintf_chk", &[Print(4), Call(NotNegative), Write(0, TextUpTo(1))]),

    // Formatted input
    ("scanf __isoc99_scanf __isoc23_scanf", &[Stdin, Variadic(1), Call(Always), Scan(0)]),
    ("vscanf __isoc99_vscanf __isoc23_vscanf", &[Stdin, Call(Always), Scan(0)]),
    ("fscanf __isoc99_fscanf __isoc23_fscanf", &[Stream(0), Variadic(2), Call(Always), Scan(1)]),
    ("vfscanf __isoc99_vfscanf __isoc23_vfscanf", &[Stream(0), Call(Always), Scan(1)]),
    ("sscanf __isoc99_sscanf __isoc23_sscanf", &[Read(0, Text), Variadic(2), Call(Always), Scan(1)]),
    ("vsscanf __isoc99_vsscanf __isoc23_vsscanf", &[Read(0, Text), Call(Always), Scan(1)]),

    // Streams
    ("puts", &[Stdout, Read(0, Text)]),
    ("putchar", &[Stdout]),
    ("getchar", &[Stdin]),
    ("perror", &[Read(0, Text)]),
    ("fputs", &[Read(0, Text), Stream(1)]),
    ("fputs_unlocked", &[Read(0, Text), MayWrite(1)]),
    ("fwrite", &[Read(0, Items(1, 2)), Stream(3)]),
    ("fwrite_unlocked", &[Read(0, Items(1, 2)), MayWrite(3)]),
    ("fread", &[Stream(3), Call(Always), Write(0, Items(RESULT, 1))]),
    ("fread_unlocked", &[MayWrite(3), Call(Always), Write(0, Items(RESULT, 1))]),
    ("__fread_chk", &[Stream(4), Call(Always), Write(0, Items(RESULT, 2))]),
    ("__fread_unlocked_chk", &[Call(Always), Write(0, Items(RESULT, 2))]),
    ("fgets", &[Stream(2), Call(Positive), Write(0, Text)]),
    ("__fgets_chk", &[Stream(3), Call(Positive), Write(0, Text)]),
    ("fgets_unlocked __fgets_unlocked_chk", &[Call(Positive), Write(0, Text)]),
    ("getline", &[Stream(2), Call(Positive), Read(0, WORD), Read(1, WORD), Follow(0), Write(0, Counted)]),
    ("getdelim __getdelim", &[Stream(3), Call(Positive), Read(0, WORD), Read(1, WORD), Follow(0), Write(0, Counted)]),
    ("fputc putc _IO_putc ungetc fputwc putwc fputws", &[Stream(1)]),
    ("fgetc getc _IO_getc fgetwc getwc fflush fclose pclose fseek fseeko fseeko64 ftell ftello ftello64 rewind feof \
      ferror clearerr setvbuf setbuf setbuffer setlinebuf", &[Stream(0)]),
    ("fopen fopen64", &[Read(0, Path), Read(1, Text)]),
    ("freopen freopen64", &[Read(0, Path), Read(1, Text), Stream(2)]),
    ("fdopen", &[Read(1, Text)]),
    ("popen", &[Read(0, Text), Read(1, Text)]),
    ("open_memstream open_wmemstream", &[Write(0, WORD), Write(1, WORD)]),

    // Files
    ("open open64 __open_2 __open64_2 creat creat64 unlink rmdir mkdir chdir access remove opendir \
      canonicalize_file_name sem_open sem_unlink", &[Read(0, Path)]),
    ("openat openat64 __openat_2 __openat64_2 unlinkat", &[Read(1, Path)]),
    ("rename link symlink tempnam", &[Read(0, Path), Read(1, Path)]),
    ("stat lstat stat64 lstat64", &[Read(0, Path), Call(Zero), Write(1, STAT)]),
    ("fstat fstat64", &[Call(Zero), Write(1, STAT)]),
    ("fstatat fstatat64 __xstat __xstat64 __lxstat __lxstat64", &[Read(1, Path), Call(Zero), Write(2, STAT)]),
    ("__fxstat __fxstat64", &[Call(Zero), Write(2, STAT)]),
    ("statfs statfs64", &[Read(0, Path), Call(Zero), Write(1, of::<libc::statfs>())]),
    ("fstatfs fstatfs64", &[Call(Zero), Write(1, of::<libc::statfs>())]),
    ("statvfs statvfs64", &[Read(0, Path), Call(Zero), Write(1, of::<libc::statvfs>())]),
    ("fstatvfs fstatvfs64", &[Call(Zero), Write(1, of::<libc::statvfs>())]),
    ("readlink __readlink_chk listxattr llistxattr", &[Read(0, Path), Call(Positive), Write(1, LengthUpTo(2))]),
    ("readlinkat __readlinkat_chk", &[Read(1, Path), Call(Positive), Write(2, Length(RESULT))]),
    ("flistxattr", &[Call(Positive), Write(1, LengthUpTo(2))]),
    ("getxattr lgetxattr", &[Read(0, Path), Read(1, Path), Call(Positive), Write(2, LengthUpTo(3))]),
    ("fgetxattr", &[Read(1, Path), Call(Positive), Write(2, LengthUpTo(3))]),
    ("realpath __realpath_chk", &[Read(0, Path), Call(Positive), Write(1, Text)]),
    ("getcwd __getcwd_chk ctermid tmpnam_r", &[Call(Positive), Write(0, Text)]),
    ("tmpnam ptsname ttyname getpass", &[Call(Positive), Write(RESULT, Text)]),
    ("ptsname_r ttyname_r __ptsname_r_chk __ttyname_r_chk", &[Call(Zero), Write(1, Text)]),
    ("readdir_r readdir64_r", &[Call(Zero), Write(2, WORD), Follow(2), Write(2, ENTRY)]),
    ("scandir scandir64", &[Read(0, Path), Call(NotNegative), Write(1, WORD)]),
    ("glob glob64", &[Read(0, Path), Call(Zero), Write(3, ENTRY)]),
    ("wordexp", &[Read(0, Text), Call(Zero), Write(1, ENTRY)]),
    ("getmntent_r", &[Call(Positive), Write(1, of::<libc::mntent>())]),
    ("name_to_handle_at", &[Read(1, Path), Call(Zero), Write(2, WORD), Write(3, INT)]),
    ("open_by_handle_at", &[Read(1, WORD)]),
    ("tcgetattr", &[Call(Zero), Write(1, of::<libc::termios>())]),

    // Time
    ("time", &[Write(0, WORD)]),
    ("gettimeofday", &[Write(0, of::<timeval>())]),
    ("ftime", &[Write(0, Bytes(10))]),
    ("clock_gettime clock_getres", &[Write(1, of::<timespec>())]),
    ("clock_settime", &[Read(1, of::<timespec>())]),
    ("clock_getcpuclockid pthread_getcpuclockid", &[Write(1, INT)]),
    ("times", &[Write(0, of::<libc::tms>())]),
    ("getitimer", &[Write(1, of::<libc::itimerval>())]),
    ("setitimer", &[Read(1, of::<libc::itimerval>()), Write(2, of::<libc::itimerval>())]),
    ("timerfd_gettime timer_gettime", &[Write(1, of::<libc::itimerspec>())]),
    ("timerfd_settime timer_settime", &[Read(2, of::<libc::itimerspec>()), Write(3, of::<libc::itimerspec>())]),
    ("gmtime gmtime_r localtime localtime_r", &[Read(0, WORD), Call(Positive), Write(RESULT, TM)]),
    ("ctime ctime_r", &[Read(0, WORD), Call(Positive), Write(RESULT, Text)]),
    ("asctime asctime_r", &[Read(0, TM), Call(Positive), Write(RESULT, Text)]),
    ("mktime timegm", &[Write(0, TM)]),
    ("strftime", &[Read(2, Text), Read(3, TM), Call(Positive), Write(0, Counted)]),
    ("strptime", &[Read(1, Text), Call(Positive), Read(0, Bytes(1)), Write(2, TM)]),

    // Numbers
    ("frexp frexpf frexpl lgamma_r lgammaf_r lgammal_r remquo remquof remquol modff", &[Write(0, INT)]),
    ("modf", &[Write(0, WORD)]),
    ("modfl", &[Write(0, Bytes(10))]),
    ("sincos", &[Write(0, WORD), Write(1, WORD)]),
    ("sincosf", &[Write(0, INT), Write(1, INT)]),
    ("sincosl", &[Write(0, Bytes(10)), Write(1, Bytes(10))]),
    ("rand random srand srandom", &[Locked(&RANDOM_SEED, Kind::Write)]),
    ("drand48 lrand48 mrand48 srand48", &[Hidden(&RAND48_SEED, Kind::Write)]),
    ("erand48 nrand48 jrand48", &[MayWrite(0)]),
    ("rand_r", &[Write(0, INT)]),
    ("random_r", &[Write(0, WORD), Write(1, INT)]),
    ("drand48_r lrand48_r", &[Write(0, Bytes(6)), Write(1, WORD)]),
    ("getrandom getentropy arc4random_buf", &[Write(0, Length(1))]),

    // Signals, processes and threads. Only the first word of a set of signals is in use.
    ("sigemptyset sigfillset sigaddset sigdelset sigpending", &[Write(0, SIGSET)]),
    ("sigandset sigorset", &[Read(1, SIGSET), Read(2, SIGSET), Write(0, SIGSET)]),
    ("sigprocmask pthread_sigmask", &[Read(1, SIGSET), Write(2, SIGSET)]),
    ("sigaction", &[Read(1, WORD), Write(2, Bytes(size_of::<usize>() + size_of::<sigset_t>()))]),
    ("sigaltstack", &[Read(0, WORD), Write(1, of::<libc::stack_t>())]),
    ("sigismember sigsuspend sigwait sigwaitinfo sigtimedwait", &[Read(0, SIGSET)]),
    ("posix_spawn posix_spawnp", &[Read(1, Path), Write(0, INT)]),
    ("uname", &[Call(Zero), Write(0, of::<libc::utsname>())]),
    ("sysinfo", &[Call(Zero), Write(0, of::<libc::sysinfo>())]),
    ("getloadavg", &[Call(NotNegative), Write(0, Array(RESULT, 8))]),
    ("getresuid getresgid", &[Write(0, INT), Write(1, INT), Write(2, INT)]),
    ("getgroups __getgroups_chk", &[Call(NotNegative), Write(1, Array(0, 4))]),
    ("capget", &[Read(0, WORD), Call(Zero), Write(1, Bytes(12))]),
    ("capset", &[Read(0, WORD), Read(1, Bytes(12))]),
    ("mincore", &[Call(Zero), Write(2, Bytes(1))]),
    ("sched_getaffinity pthread_attr_getaffinity_np pthread_getaffinity_np", &[Write(2, Length(1))]),
    ("sched_getparam sem_getvalue pthread_setcancelstate pthread_setcanceltype pthread_attr_getdetachstate \
      pthread_attr_getinheritsched pthread_attr_getschedparam pthread_attr_getschedpolicy pthread_attr_getscope \
      pthread_barrierattr_getpshared pthread_condattr_getclock pthread_condattr_getpshared \
      pthread_mutexattr_getprioceiling pthread_mutexattr_getprotocol pthread_mutexattr_getpshared \
      pthread_mutexattr_getrobust pthread_mutexattr_gettype pthread_rwlockattr_getkind_np \
      pthread_rwlockattr_getpshared", &[Write(1, INT)]),
    ("pthread_key_create tss_create", &[Write(0, INT)]),
    ("pthread_attr_getguardsize pthread_attr_getstacksize", &[Write(1, WORD)]),
    ("pthread_attr_getstack", &[Write(1, WORD), Write(2, WORD)]),
    ("pthread_getschedparam", &[Write(1, INT), Write(2, INT)]),
    ("pthread_setname_np", &[Read(1, Text)]),
    ("pthread_getname_np", &[Write(1, Bytes(1))]),
    ("backtrace", &[Write(0, WORD)]),
    ("backtrace_symbols", &[Read(0, Array(1, 8))]),

    // Users, groups and other databases. The forms without `_r` fill one static entry.
    ("getpwnam getgrnam gethostbyname gethostbyname2 getprotobyname getnetbyname",
        &[Read(0, Text), Call(Positive), Write(RESULT, ENTRY)]),
    ("getpwuid getgrgid getpwent getgrent fgetpwent fgetgrent gethostent gethostbyaddr getprotoent getprotobynumber \
      getnetent getnetbyaddr getmntent getutent getutid getutline getutxent getutxid getutxline ether_aton ether_ntoa \
      inet_ntoa", &[Call(Positive), Write(RESULT, INT)]),
    ("getpwnam_r", &[Read(0, Text), Write(1, of::<passwd>()), Write(2, Bytes(1)), Write(4, WORD)]),
    ("getgrnam_r getprotobyname_r gethostbyname_r", &[Read(0, Text), Write(1, ENTRY), Write(2, Bytes(1)), Write(4, WORD)]),
    ("getpwuid_r getgrgid_r fgetpwent_r fgetgrent_r getprotobynumber_r", &[Write(1, ENTRY), Write(2, Bytes(1)), Write(4, WORD)]),
    ("getpwent_r getgrent_r gethostent_r getprotoent_r", &[Write(0, ENTRY), Write(1, Bytes(1)), Write(3, WORD)]),
    ("gethostbyname2_r", &[Read(0, Text), Write(2, ENTRY), Write(3, Bytes(1)), Write(5, WORD)]),
    ("gethostbyaddr_r", &[Read(0, IntLength(1)), Write(3, ENTRY), Write(4, Bytes(1))]),
    ("getgrouplist", &[Read(0, Text), Write(3, INT)]),
    ("initgroups if_nametoindex", &[Read(0, Text)]),
    ("pututxline", &[Read(0, of::<libc::utmpx>())]),

    // Addresses
    ("getaddrinfo", &[Read(0, Text), Read(1, Text), Read(2, Bytes(16)), Call(Zero), Write(3, WORD)]),
    ("getnameinfo", &[Read(0, IntLength(1)), Write(2, Bytes(1)), Write(4, Bytes(1))]),
    ("getifaddrs", &[Call(Zero), Write(0, WORD)]),
    ("getsockname getpeername", &[Call(Zero), Write(2, INT), Write(1, of::<libc::sa_family_t>())]),
    ("getsockopt", &[Call(Zero), Write(4, INT), Write(3, LengthAt(4))]),
    ("inet_ntop", &[Read(1, INT), Call(Positive), Write(2, Text)]),
    ("inet_pton", &[Read(1, Text), Write(2, INT)]),
    ("inet_aton", &[Read(0, Text), Write(1, INT)]),
    ("if_indextoname", &[Call(Positive), Write(1, Text)]),
    ("ether_aton_r ether_hostton ether_line", &[Read(0, Text), Write(1, Bytes(6))]),
    ("ether_ntoa_r", &[Read(0, Bytes(6)), Call(Positive), Write(1, Text)]),
    ("ether_ntohost", &[Read(1, Bytes(6)), Call(Zero), Write(0, Text)]),

    // The loader, and lists of handlers
    ("dlopen", &[Read(0, Text), Lock(LOADER)]),
    ("dlmopen dlclose dlsym dlvsym", &[Lock(LOADER)]),
    ("dl_iterate_phdr", &[Lock(MODULE_LIST)]),
    ("__cxa_at_quick_exit", &[Register(EXIT_HANDLERS)]),
    ("quick_exit __cxa_finalize", &[Lock(EXIT_HANDLERS)]),
    ("__register_atfork", &[Register(FORK_HANDLERS)]),
    ("fork", &[Lock(FORK_HANDLERS)]),
];

/// The functions that the library exports. Those exports check only the calls of instrumented code.
#[rustfmt::skip]
pub const EXPORTED: &[(&str, &[Effect])] = &[
    ("memcpy memmove mempcpy __memcpy_chk __memmove_chk", &[Read(1, Length(2)), Write(0, Length(2))]),
    ("memset __memset_chk", &[Write(0, Length(2))]),
    ("bzero explicit_bzero", &[Write(0, Length(1))]),
    ("memcmp bcmp", &[Read(0, Length(2)), Read(1, Length(2))]),
    ("memchr", &[Read(0, Length(2))]),
    ("strlen strchr strrchr strdup", &[Read(0, Text)]),
    ("strnlen strndup", &[Read(0, TextUpTo(1))]),
    ("strcmp", &[Read(0, Text), Read(1, Text)]),
    ("strncmp", &[Read(0, TextUpTo(2)), Read(1, TextUpTo(2))]),
    ("strcpy stpcpy strcat __strcpy_chk __strcat_chk", &[Read(1, Text), Call(Always), Write(0, Text)]),
    ("strncpy __strncpy_chk", &[Read(1, TextUpTo(2)), Write(0, Length(2))]),
    ("strncat", &[Read(1, TextUpTo(2)), Call(Always), Write(0, Text)]),
];
