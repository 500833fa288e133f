package io.batchbus.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import io.batchbus.cuda.PinnedBuffer;
import io.batchbus.reader.SharedTensor;
import org.jspecify.annotations.Nullable;

/** Takes tensors to a GPU through pinned memory. DJL has no way to adopt memory that is there. */
final class PinnedUploads implements AutoCloseable {
  private @Nullable PinnedBuffer buffer;

  /** The engine has made its copy when this returns. */
  synchronized NDArray create(SharedTensor tensor, DataType type, NDManager manager) {
    if (buffer == null) {
      buffer = new PinnedBuffer(manager.getDevice().getDeviceId());
    }
    return manager.create(buffer.hold(tensor.data()), new Shape(tensor.shape()), type);
  }

  @Override
  public synchronized void close() {
    if (buffer != null) {
      buffer.close();
      buffer = null;
    }
  }
}
