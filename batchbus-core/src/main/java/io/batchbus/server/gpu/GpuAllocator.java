package io.batchbus.server.gpu;

import io.batchbus.device.Accelerator;
import io.batchbus.protocol.Frame;
import java.util.ArrayList;
import java.util.List;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.TreeMap;

/**
 * Hands out places in the server's buffers on one GPU. It adds a buffer only when it is told to.
 */
final class GpuAllocator {
  /** That of PyTorch's own tensors. */
  private static final long ALIGNMENT = 512;

  /** The rest is left to the trainers, whose needs may yet grow. */
  private static final double MAX_SHARE_OF_FREE = 0.25;

  private static final long MIN_BUFFER_BYTES = 16 << 20;
  private static final int PLACES_PER_BUFFER = 2;

  private final Accelerator gpu;
  private final long limitBytes;
  private final List<Accelerator.Buffer> buffers = new ArrayList<>();

  /** For each buffer, the sizes of the places in use, by their offsets. */
  private final List<NavigableMap<Long, Long>> used = new ArrayList<>();

  GpuAllocator(Accelerator gpu, long limitBytes) {
    this.gpu = gpu;
    this.limitBytes = limitBytes;
  }

  List<Accelerator.Buffer> buffers() {
    return buffers;
  }

  /** Takes the first gap that is large enough. */
  Optional<Frame.GpuPlace> take(long bytes) {
    for (int buffer = 0; buffer < buffers.size(); buffer++) {
      long offset = 0;
      for (var place : used.get(buffer).entrySet()) {
        if (place.getKey() - offset >= bytes) {
          break;
        }
        offset = aligned(place.getKey() + place.getValue());
      }
      if (offset + bytes <= buffers.get(buffer).bytes()) {
        used.get(buffer).put(offset, bytes);
        return Optional.of(new Frame.GpuPlace(buffer, offset, bytes));
      }
    }
    return Optional.empty();
  }

  /** Takes a place in a new buffer, if the limits allow one. */
  Optional<Frame.GpuPlace> grow(long bytes) {
    long held = buffers.stream().mapToLong(Accelerator.Buffer::bytes).sum();
    long room = Math.min(limitBytes, (long) (MAX_SHARE_OF_FREE * (gpu.freeBytes() + held))) - held;
    if (room < bytes) {
      return Optional.empty();
    }
    long wanted = Math.max(MIN_BUFFER_BYTES, PLACES_PER_BUFFER * aligned(bytes));
    buffers.add(gpu.allocate(Math.min(room, wanted)));
    used.add(new TreeMap<>());
    return take(bytes);
  }

  void free(Frame.GpuPlace place) {
    used.get(place.buffer()).remove(place.offset());
  }

  private static long aligned(long bytes) {
    return Math.ceilDiv(bytes, ALIGNMENT) * ALIGNMENT;
  }
}
