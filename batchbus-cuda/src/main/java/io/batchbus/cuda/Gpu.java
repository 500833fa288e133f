package io.batchbus.cuda;

import io.batchbus.BatchbusException;
import java.nio.ByteBuffer;
import java.util.UUID;
import java.util.function.Supplier;

/** One GPU and its primary context, which PyTorch in the same process uses too. */
final class Gpu implements AutoCloseable {
  private static final int UUID_BYTES = 16;

  private final long device;
  private final long context;

  Gpu(String name) {
    device = find(name);
    try {
      context = Driver.RETAIN_CONTEXT.get(device);
    } catch (BatchbusException e) {
      throw new BatchbusException(
          "the GPU is full, or takes one process at a time (%s)".formatted(e.getMessage()), e);
    }
  }

  /** Finds {@code cuda}, {@code cuda:N}, or the GPU with a name such as {@code GPU-8f2c...}. */
  static long find(String name) {
    Driver.load();
    long count = Driver.DEVICE_COUNT.get();
    for (int number = 0; number < count; number++) {
      long device = Driver.DEVICE.get(number);
      if (name.equals("cuda") || name.equals("cuda:" + number) || name.equals(idOf(device))) {
        return device;
      }
    }
    throw new BatchbusException(
        "there is no GPU %s among the %d that the server sees. Check its CUDA_VISIBLE_DEVICES"
            .formatted(name, count));
  }

  /** Numbers differ between processes, by CUDA_VISIBLE_DEVICES. */
  static String idOf(long device) {
    ByteBuffer bytes = ByteBuffer.wrap(Driver.DEVICE_UUID.getBytes(UUID_BYTES, device));
    return "GPU-" + new UUID(bytes.getLong(), bytes.getLong());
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
