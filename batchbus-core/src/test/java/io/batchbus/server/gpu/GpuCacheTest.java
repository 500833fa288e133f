package io.batchbus.server.gpu;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.BatchbusException;
import io.batchbus.device.Accelerator;
import io.batchbus.protocol.Frame.BlockRange;
import io.batchbus.protocol.Frame.GpuPlace;
import java.io.ByteArrayOutputStream;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class GpuCacheTest {
  private static final int BLOCKS = 12;
  private static final int BLOCK_BYTES = 4096;

  /** Its copies run only when they are awaited. */
  private static final class HeapGpu implements Accelerator {
    final List<MemorySegment> memory = new ArrayList<>();
    final List<Runnable> queued = new ArrayList<>();
    long uploaded;

    private final class HeapBuffer implements Buffer {
      final MemorySegment own;

      HeapBuffer(MemorySegment own) {
        this.own = own;
      }

      @Override
      public long bytes() {
        return own.byteSize();
      }

      @Override
      public ByteBuffer handle() {
        return ByteBuffer.allocate(0);
      }

      @Override
      public ByteBuffer pattern() {
        return ByteBuffer.allocate(0);
      }

      @Override
      public void upload(long offset, MemorySegment from) {
        uploaded += from.byteSize();
        queued.add(() -> own.asSlice(offset).copyFrom(from));
      }

      @Override
      public void download(long offset, MemorySegment to) {
        queued.add(() -> to.copyFrom(own.asSlice(offset, to.byteSize())));
      }
    }

    MemorySegment at(GpuPlace place) {
      return memory.get(place.buffer()).asSlice(place.offset(), place.bytes());
    }

    byte[] read(GpuCache.Lease lease) {
      ByteArrayOutputStream bytes = new ByteArrayOutputStream();
      lease.places().forEach(place -> bytes.writeBytes(at(place).toArray(JAVA_BYTE)));
      return bytes.toByteArray();
    }

    @Override
    public long freeBytes() {
      return 1 << 30;
    }

    @Override
    public Buffer allocate(long bytes) {
      memory.add(MemorySegment.ofArray(new byte[(int) bytes]));
      return new HeapBuffer(memory.getLast());
    }

    @Override
    public void awaitCopies() {
      queued.forEach(Runnable::run);
      queued.clear();
    }

    @Override
    public void close() {}
  }

  private record Held(GpuCache.Lease lease, byte[] expected) {}

  private final HeapGpu gpu = new HeapGpu();
  private final MemorySegment host = MemorySegment.ofArray(new byte[BLOCKS * BLOCK_BYTES]);
  private final byte[] truth = new byte[BLOCKS * BLOCK_BYTES];
  private final Random random = new Random(1);

  private static BlockRange whole(int block) {
    return new BlockRange(block, (long) block * BLOCK_BYTES, BLOCK_BYTES);
  }

  private BlockRange anyRange() {
    int block = random.nextInt(BLOCKS);
    int start = random.nextInt(BLOCK_BYTES);
    return new BlockRange(
        block, (long) block * BLOCK_BYTES + start, 1 + random.nextInt(BLOCK_BYTES - start));
  }

  private void refill(GpuCache cache, int block, boolean onGpu) {
    cache.preparing(block);
    if (random.nextBoolean()) {
      ifThereIsRoom(() -> cache.release(cache.read(List.of(whole(block)), _ -> true))); // Stale.
    }
    byte[] content = new byte[BLOCK_BYTES];
    random.nextBytes(content);
    System.arraycopy(content, 0, truth, block * BLOCK_BYTES, BLOCK_BYTES);
    Runnable write =
        () -> {
          GpuCache.Lease lease = cache.write(List.of(whole(block)), _ -> true);
          gpu.at(lease.places().getFirst()).copyFrom(MemorySegment.ofArray(content));
          cache.release(lease);
        };
    if (!(onGpu && ifThereIsRoom(write))) {
      host.asSlice(whole(block).offset()).copyFrom(MemorySegment.ofArray(content));
    }
    cache.prepared(block);
  }

  private static boolean ifThereIsRoom(Runnable work) {
    try {
      work.run();
      return true;
    } catch (BatchbusException e) {
      return false;
    }
  }

  @Test
  void aLeaseShowsWhatItsBlocksHeldWhateverIsReusedOrEvicted() {
    GpuCache cache = new GpuCache(gpu, host, 10 * BLOCK_BYTES);
    List<Held> held = new ArrayList<>();
    int granted = 0;
    for (int step = 0; step < 5000; step++) {
      if (random.nextInt(3) == 0) {
        refill(cache, random.nextInt(BLOCKS), random.nextInt(4) == 0);
      }
      List<BlockRange> ranges = Stream.generate(this::anyRange).limit(1 + step % 3).toList();
      ByteArrayOutputStream wanted = new ByteArrayOutputStream();
      ranges.forEach(range -> wanted.write(truth, (int) range.offset(), (int) range.bytes()));
      Runnable read =
          () -> held.add(new Held(cache.read(ranges, n -> n % 2 == 0), wanted.toByteArray()));
      granted += ifThereIsRoom(read) ? 1 : 0;
      held.forEach(each -> assertArrayEquals(each.expected(), gpu.read(each.lease())));
      while (held.size() > random.nextInt(4)) {
        cache.release(held.remove(random.nextInt(held.size())).lease());
      }
      if (step % 500 == 499) {
        cache.completeHost();
        assertArrayEquals(truth, host.toArray(JAVA_BYTE));
      }
    }
    assertTrue(granted > 4000, "only " + granted);
  }

  @Test
  void onlyWhatIsMissingIsUploaded() {
    GpuCache cache = new GpuCache(gpu, host, Long.MAX_VALUE);
    cache.release(cache.read(List.of(new BlockRange(0, 1000, 2000)), _ -> true));
    assertEquals(4, cache.read(List.of(whole(0), whole(1)), _ -> true).places().size());
    assertEquals(2 * BLOCK_BYTES, gpu.uploaded);
  }

  @Test
  void aRefusalLeavesNothingLeased() {
    GpuCache cache = new GpuCache(gpu, host, 2 * BLOCK_BYTES);
    cache.release(cache.read(List.of(whole(0)), _ -> true));
    assertThrows(
        BatchbusException.class,
        () -> cache.read(List.of(whole(0), whole(1), whole(2)), _ -> true));
    assertEquals(2, cache.read(List.of(whole(1), whole(2)), _ -> true).places().size());
  }
}
