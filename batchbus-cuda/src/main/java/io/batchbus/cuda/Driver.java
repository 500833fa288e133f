package io.batchbus.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Collections;
import java.util.EnumMap;
import java.util.Map;
import java.util.Objects;
import java.util.stream.LongStream;

/**
 * The functions of {@code libcuda.so.1}. They have their symbols' names, with the suffixes that the
 * macros of {@code cuda.h} would add. In a signature, I is an int, and L is a pointer, handle or
 * size.
 */
enum Driver {
  INIT("cuInit", "I"),
  ERROR_NAME("cuGetErrorName", "IL"),
  DEVICE_COUNT("cuDeviceGetCount", "L"),
  DEVICE("cuDeviceGet", "LI"),
  DEVICE_UUID("cuDeviceGetUuid_v2", "LI"),
  RETAIN_CONTEXT("cuDevicePrimaryCtxRetain", "LI"),
  RELEASE_CONTEXT("cuDevicePrimaryCtxRelease_v2", "I"),
  PUSH_CONTEXT("cuCtxPushCurrent_v2", "L"),
  POP_CONTEXT("cuCtxPopCurrent_v2", "L"),
  MEMORY_INFO("cuMemGetInfo_v2", "LL"),
  ALLOCATE("cuMemAlloc_v2", "LL"),
  FREE("cuMemFree_v2", "L"),
  ALLOCATE_PINNED("cuMemHostAlloc", "LLI"),
  FREE_PINNED("cuMemFreeHost", "L"),
  EXPORT("cuIpcGetMemHandle", "LL"),
  UPLOAD("cuMemcpyHtoDAsync_v2", "LLLL"),
  DOWNLOAD("cuMemcpyDtoHAsync_v2", "LLLL"),
  CREATE_STREAM("cuStreamCreate", "LI"),
  DESTROY_STREAM("cuStreamDestroy_v2", "L"),
  CREATE_EVENT("cuEventCreate", "LI"),
  RECORD_EVENT("cuEventRecord", "LL"),
  AWAIT_EVENT("cuEventSynchronize", "L"),
  DESTROY_EVENT("cuEventDestroy_v2", "L");

  private static final Map<Driver, MethodHandle> HANDLES = new EnumMap<>(Driver.class);

  private final String symbol;
  private final String signature;

  Driver(String symbol, String signature) {
    this.symbol = symbol;
    this.signature = signature;
  }

  /** Binds every function, unless that has been done. Throws if the machine has no usable GPU. */
  static synchronized void load() {
    if (HANDLES.size() < values().length) {
      try {
        SymbolLookup library = SymbolLookup.libraryLookup("libcuda.so.1", Arena.global());
        for (Driver function : values()) {
          HANDLES.put(function, function.bind(library));
        }
      } catch (IllegalArgumentException e) {
        throw new BatchbusException(
            "there is no GPU: the NVIDIA driver's libcuda.so.1 was not found. Install it, give the container a GPU, or ask for no device",
            e);
      }
    }
    int status = INIT.attempt(0);
    if (status != 0) {
      throw new BatchbusException(
          "there is no GPU: the driver says %s. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or ask for no device"
              .formatted(nameOf(status)));
    }
  }

  private MethodHandle bind(SymbolLookup library) {
    MemorySegment address =
        library
            .find(symbol)
            .orElseThrow(
                () ->
                    new BatchbusException(
                        "the NVIDIA driver lacks %s. Install one for CUDA 11.4 or later"
                            .formatted(symbol)));
    MemoryLayout[] parameters =
        signature
            .chars()
            .mapToObj(c -> c == 'I' ? JAVA_INT : JAVA_LONG)
            .toArray(MemoryLayout[]::new);
    MethodHandle exact =
        Linker.nativeLinker().downcallHandle(address, FunctionDescriptor.of(JAVA_INT, parameters));
    MethodType allLongs =
        MethodType.methodType(int.class, Collections.nCopies(parameters.length, long.class));
    return MethodHandles.explicitCastArguments(exact, allLongs)
        .asSpreader(long[].class, parameters.length);
  }

  /** Returns the driver's status, which is 0 for success. */
  private int attempt(long... arguments) {
    try {
      return (int) Objects.requireNonNull(HANDLES.get(this)).invokeExact(arguments);
    } catch (Throwable e) {
      throw new IllegalStateException("cannot call " + symbol, e);
    }
  }

  void call(long... arguments) {
    int status = attempt(arguments);
    if (status != 0) {
      throw new BatchbusException("%s gave %s".formatted(symbol, nameOf(status)));
    }
  }

  /** Calls a function whose first parameter points to its result, and returns that. */
  long get(long... rest) {
    return ByteBuffer.wrap(getBytes(Long.BYTES, rest)).order(ByteOrder.nativeOrder()).getLong();
  }

  byte[] getBytes(int count, long... rest) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment result = arena.allocate(count, Long.BYTES);
      call(LongStream.concat(LongStream.of(result.address()), LongStream.of(rest)).toArray());
      return result.toArray(JAVA_BYTE);
    }
  }

  private static String nameOf(int status) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment text = arena.allocate(ADDRESS);
      return ERROR_NAME.attempt(status, text.address()) == 0
          ? text.get(ADDRESS, 0).reinterpret(Integer.MAX_VALUE).getString(0)
          : "error " + status;
    }
  }
}
