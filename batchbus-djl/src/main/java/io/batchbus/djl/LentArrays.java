package io.batchbus.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import io.batchbus.BatchbusException;
import io.batchbus.reader.SharedBatch;
import io.batchbus.reader.SharedTensor;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Makes arrays over a batch's memory, and keeps the batch open for as long as one of them lives. An
 * engine reads that memory without any check, so closing it early could crash the JVM.
 */
final class LentArrays implements AutoCloseable {
  /** Smaller arrays are copied into the engine, so that even a slice of them is safe to keep. */
  private static final long MIN_LENT_BYTES = 256 << 10;

  private final SharedBatch batch;
  private final PinnedUploads uploads;
  private final AtomicInteger users = new AtomicInteger(1);

  LentArrays(SharedBatch batch, PinnedUploads uploads) {
    this.uploads = uploads;
    this.batch = batch;
  }

  NDArray create(SharedTensor tensor, NDManager manager) {
    DataType type = DataTypes.toDataType(tensor.type()).orElse(null);
    if (type == null) {
      return widen(tensor, manager);
    }
    if (manager.getDevice().isGpu() && tensor.data().byteSize() > 0) {
      return uploads.create(tensor, type, manager);
    }
    // An engine uses a direct ByteBuffer in place, and would copy any other kind of buffer.
    NDArray array = manager.create(tensor.asByteBuffer(), new Shape(tensor.shape()), type);
    if (tensor.data().byteSize() < MIN_LENT_BYTES) {
      try (array) {
        return array.duplicate();
      }
    }
    users.incrementAndGet();
    follow(array);
    return array;
  }

  /** Copies a type that engines lack into one that holds its values. */
  private static NDArray widen(SharedTensor tensor, NDManager manager) {
    Shape shape = new Shape(tensor.shape());
    return switch (tensor.type()) {
      case BFLOAT16 -> manager.create(tensor.toFloatArray(), shape);
      case INT16, UINT16, UINT32 -> manager.create(tensor.toLongArray(), shape);
      default ->
          throw new BatchbusException(
              "DJL cannot take %s. Leave that field out with BatchReader.Builder.fields()"
                  .formatted(tensor));
    };
  }

  /** Waits for the array's manager to close, and for the next one if the array has moved on. */
  private void follow(NDArray array) {
    NDManager manager = array.getManager();
    AutoCloseable onClose =
        () -> {
          if (array.isReleased() || manager.equals(array.getManager())) {
            close();
          } else {
            follow(array);
          }
        };
    manager.attachInternal("batchbus-" + array.getUid(), onClose);
  }

  /** Ends one use: the creator's, or an array's. */
  @Override
  public void close() {
    if (users.decrementAndGet() == 0) {
      batch.close();
    }
  }
}
