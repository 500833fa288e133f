package io.batchbus.djl;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.training.dataset.Batch;
import io.batchbus.reader.BatchReader;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.util.zip.CRC32;

/**
 * For test_gpu.py: reads the stream "s" with a manager that claims to be on a GPU. For each buffer
 * that an engine would upload, it prints whether the test driver knows it as pinned, and its
 * CRC-32.
 */
final class GpuTrainer {
  private GpuTrainer() {}

  static void main() throws Throwable {
    MethodHandle isPinned =
        Linker.nativeLinker()
            .downcallHandle(
                SymbolLookup.libraryLookup("libcuda.so.1", Arena.global())
                    .findOrThrow("fakeIsPinned"),
                FunctionDescriptor.of(JAVA_INT, ADDRESS));
    NDManager manager =
        (NDManager)
            Proxy.newProxyInstance(
                NDManager.class.getClassLoader(),
                new Class<?>[] {NDManager.class},
                (self, method, arguments) -> {
                  if (method.getName().equals("create")) {
                    ByteBuffer buffer = (ByteBuffer) arguments[0];
                    int pinned = (int) isPinned.invokeExact(MemorySegment.ofBuffer(buffer));
                    CRC32 checksum = new CRC32();
                    checksum.update(buffer);
                    IO.println(pinned + " " + checksum.getValue());
                    return Proxy.newProxyInstance(
                        NDManager.class.getClassLoader(),
                        new Class<?>[] {NDArray.class},
                        (_, _, _) -> null);
                  }
                  return switch (method.getName()) {
                    case "getDevice" -> Device.gpu(1);
                    case "newSubManager" -> self;
                    default -> null;
                  };
                });
    try (SharedDataset dataset = SharedDataset.of(BatchReader.from("s").fields("image").open())) {
      for (Batch batch : dataset.getData(manager)) {
        batch.close();
      }
    }
  }
}
