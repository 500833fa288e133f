// Preloaded, this hides /proc/self/pagemap from a client, as gVisor does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define AT_FDCWD (-100)

int open64(const char *path, int flags, int mode) {
  if (strcmp(path, "/proc/self/pagemap") == 0) {
    errno = ENOENT;
    return -1;
  }
  return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

// Java looks its functions up in the C library itself.
void *dlsym(void *library, const char *name) {
  void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  return strcmp(name, "open") == 0 ? (void *)open64 : real(library, name);
}
