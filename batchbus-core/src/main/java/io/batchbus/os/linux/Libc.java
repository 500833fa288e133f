package io.batchbus.os.linux;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import java.util.Locale;

/**
 * The C library functions that Batchbus calls.
 *
 * <p>They share one method handle of six integer arguments. On x86-64 and AArch64 Linux, integers
 * and pointers travel in the same registers and a function ignores those that it does not take. A
 * handle for each signature would add to the start-up of every command.
 */
enum Libc {
  ACCEPT4,
  BIND,
  CLOSE,
  CONNECT,
  EVENTFD,
  FALLOCATE,
  FCHMOD,
  FCNTL,
  FLOCK,
  FTRUNCATE,
  GETEUID,
  GETPAGESIZE,
  GETSOCKOPT,
  LISTEN,
  MADVISE,
  MALLOPT,
  MEMFD_CREATE,
  MMAP,
  MPROTECT,
  MUNMAP,
  OPEN,
  POLL,
  PRCTL,
  PREAD,
  READ,
  RECVMSG,
  SENDMSG,
  SETENV,
  SOCKET,
  STRERROR,
  WAITID,
  WRITE;

  static final int O_CLOEXEC = 0x80000;
  static final int O_NONBLOCK = 0x800;

  private static final int ARGUMENTS = 6;
  private static final MethodHandle CALL =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.of(
                  JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG),
              Linker.Option.captureCallState("errno"));
  private static final ThreadLocal<MemorySegment> ERRNO =
      ThreadLocal.withInitial(() -> Arena.ofAuto().allocate(Linker.Option.captureStateLayout()));

  private final long address = find(name().toLowerCase(Locale.ROOT));

  private static long find(String symbol) {
    return Linker.nativeLinker().defaultLookup().findOrThrow(symbol).address();
  }

  /** Calls a function whose result fits an int, again if a signal interrupts it. */
  int call(long... arguments) {
    int result = attempt(arguments);
    if (result == -1) {
      throw failure();
    }
    return result;
  }

  /** Like {@link #call}, but returns -1 and leaves the cause in {@link #errno}. */
  int attempt(long... arguments) {
    int result;
    do {
      result = (int) invoke(arguments);
    } while (result == -1 && errno() == SystemCallException.EINTR);
    return result;
  }

  long invoke(long... arguments) {
    long[] a = Arrays.copyOf(arguments, ARGUMENTS);
    MemorySegment function = MemorySegment.ofAddress(address);
    try {
      return (long) CALL.invokeExact(function, ERRNO.get(), a[0], a[1], a[2], a[3], a[4], a[5]);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
  }

  /** Returns the error of this thread's last call. */
  static int errno() {
    return ERRNO.get().get(JAVA_INT, 0);
  }

  SystemCallException failure() {
    int errno = errno();
    String text = MemorySegment.ofAddress(STRERROR.invoke(errno)).reinterpret(1024).getString(0);
    return new SystemCallException(errno, name().toLowerCase(Locale.ROOT) + " failed: " + text);
  }
}
