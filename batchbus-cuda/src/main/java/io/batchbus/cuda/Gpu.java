package io.batchbus.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.device.Accelerator;
import io.batchbus.device.PoolMirror;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.UUID;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** One GPU and its primary context, which PyTorch in the same process uses too. */
public final class Gpu implements Accelerator, AutoCloseable {
  private static final int UUID_BYTES = 16;

  final long device;
  final long context;

  private Gpu(long device) {
    this.device = device;
    context = Driver.RETAIN_CONTEXT.get(device);
  }

  /** Opens {@code cuda}, {@code cuda:N}, or the GPU with a name such as {@code GPU-8f2c...}. */
  public static Gpu open(String name) {
    Driver.load();
    long count = Driver.DEVICE_COUNT.get();
    for (int number = 0; number < count; number++) {
      long device = Driver.DEVICE.get(number);
      if (name.equals("cuda") || name.equals("cuda:" + number) || name.equals(idOf(device))) {
        return new Gpu(device);
      }
    }
    throw new BatchbusException(
        "there is no GPU %s among the %d that the server sees. Check its CUDA_VISIBLE_DEVICES"
            .formatted(name, count));
  }

  /** Numbers differ between processes, by CUDA_VISIBLE_DEVICES. */
  private static String idOf(long device) {
    ByteBuffer bytes = ByteBuffer.wrap(Driver.DEVICE_UUID.getBytes(UUID_BYTES, device));
    return "GPU-" + new UUID(bytes.getLong(), bytes.getLong());
  }

  @Override
  public String id() {
    return idOf(device);
  }

  @Override
  public long freeBytes() {
    try (Arena arena = Arena.ofConfined()) {
      return get(Driver.MEMORY_INFO, arena.allocate(JAVA_LONG).address());
    }
  }

  @Override
  public PoolMirror mirror(MemorySegment host, Consumer<String> warn) {
    return new Pools(this, host, warn);
  }

  void call(Driver function, long... arguments) {
    inContext(
        () -> {
          function.call(arguments);
          return function;
        });
  }

  long get(Driver function, long... rest) {
    return inContext(() -> function.get(rest));
  }

  /** A context belongs to a thread of the system, so nothing in here may park a virtual thread. */
  <T> T inContext(Supplier<T> work) {
    Driver.PUSH_CONTEXT.call(context);
    try {
      return work.get();
    } finally {
      long _ = Driver.POP_CONTEXT.get();
    }
  }

  @Override
  public void close() {
    Driver.RELEASE_CONTEXT.call(device);
  }
}
