package io.batchbus.pipeline.source.parquet;

import static io.batchbus.pipeline.source.parquet.SpillSpace.BLOCK_BYTES;

import java.io.OutputStream;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * Bytes in a {@link SpillSpace}, which one thread appends and any can then read. Closing frees
 * them. What does not fill a block stays in the heap, so a tiny row group wastes nothing.
 */
public final class Spill extends OutputStream {
  private final SpillSpace space;
  private final List<SpillSpace.Block> blocks = new ArrayList<>();
  private byte[] tail = new byte[BLOCK_BYTES];
  private int tailBytes;

  Spill(SpillSpace space) {
    this.space = space;
  }

  /** Returns an empty one in the same space. */
  public Spill another() {
    return new Spill(space);
  }

  public long size() {
    return (long) blocks.size() * BLOCK_BYTES + tailBytes;
  }

  @Override
  public void write(int value) {
    write(new byte[] {(byte) value}, 0, 1);
  }

  @Override
  public void write(byte[] bytes, int offset, int length) {
    for (int done = 0, count; done < length; done += count) {
      count = Math.min(length - done, BLOCK_BYTES - tailBytes);
      System.arraycopy(bytes, offset + done, tail, tailBytes, count);
      tailBytes += count;
      if (tailBytes == BLOCK_BYTES) {
        blocks.add(space.store(tail));
        tailBytes = 0;
      }
    }
  }

  /** Ends the writing. */
  void finish() {
    tail = Arrays.copyOf(tail, tailBytes);
  }

  /** Fills the target. It throws if that reaches past the end. */
  public void read(long position, MemorySegment target) {
    Objects.checkFromIndexSize(position, target.byteSize(), size());
    for (long done = 0, count; done < target.byteSize(); done += count) {
      int index = (int) ((position + done) / BLOCK_BYTES);
      int offset = (int) ((position + done) % BLOCK_BYTES);
      count = Math.min(target.byteSize() - done, BLOCK_BYTES - offset);
      MemorySegment part = target.asSlice(done, count);
      if (index < blocks.size()) {
        space.read(blocks.get(index), offset, part);
      } else {
        part.copyFrom(MemorySegment.ofArray(tail).asSlice(offset, count));
      }
    }
  }

  @Override
  public void close() {
    space.free(blocks);
    blocks.clear();
    tailBytes = 0;
  }
}
