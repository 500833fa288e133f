/*
 * What FFmpeg's build calls, and glibc 2.28 or the C++ library of GCC 8 lacks; see Retarget.java.
 * The loader looks in a newer glibc before it looks here.
 */
#define AT_CURRENT_FOLDER (-100)
#define AT_LINK_ITSELF 0x100

#include <sys/syscall.h>

long syscall(long number, ...);

/* On these processors the kernel's struct is glibc's, and the names with 64 are the same functions. */
int stat(const char *path, void *status) { return syscall(SYS_newfstatat, AT_CURRENT_FOLDER, path, status, 0); }
int lstat(const char *path, void *status) {
  return syscall(SYS_newfstatat, AT_CURRENT_FOLDER, path, status, AT_LINK_ITSELF);
}
int fstat(int descriptor, void *status) { return syscall(SYS_fstat, descriptor, status); }
int stat64(const char *, void *) __attribute__((alias("stat")));
int lstat64(const char *, void *) __attribute__((alias("lstat")));
int fstat64(int, void *) __attribute__((alias("fstat")));

/* Zero is always right: it says that there may be other threads. */
char __libc_single_threaded = 0;

/* std::__throw_bad_array_new_length() */
void __cxa_throw_bad_array_new_length(void);
void _ZSt28__throw_bad_array_new_lengthv(void) { __cxa_throw_bad_array_new_length(); }

/* The default constructors of std::stringstream and std::ostringstream call those that take a mode. */
enum { IN = 8, OUT = 16 };
void _ZNSt7__cxx1118basic_stringstreamIcSt11char_traitsIcESaIcEEC1ESt13_Ios_Openmode(void *, int);
void _ZNSt7__cxx1118basic_stringstreamIcSt11char_traitsIcESaIcEEC1Ev(void *stream) {
  _ZNSt7__cxx1118basic_stringstreamIcSt11char_traitsIcESaIcEEC1ESt13_Ios_Openmode(stream, IN | OUT);
}
void _ZNSt7__cxx1119basic_ostringstreamIcSt11char_traitsIcESaIcEEC1ESt13_Ios_Openmode(void *, int);
void _ZNSt7__cxx1119basic_ostringstreamIcSt11char_traitsIcESaIcEEC1Ev(void *stream) {
  _ZNSt7__cxx1119basic_ostringstreamIcSt11char_traitsIcESaIcEEC1ESt13_Ios_Openmode(stream, OUT);
}
