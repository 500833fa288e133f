package io.batchbus.pipeline.source.parquet;

import static java.nio.file.StandardOpenOption.DELETE_ON_CLOSE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.Mapping;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.EOFException;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.apache.commons.io.IOUtils;
import org.jspecify.annotations.Nullable;

/**
 * Numbered blocks for a source's unpacked row groups. The lowest numbers are in a fixed amount of
 * memory, and the others in a file without a name, which the kernel caches as far as memory is
 * spare. A block that the file refuses stays in the heap.
 *
 * <p>The file is read and not mapped, so that its pages never count as the server's own.
 */
final class SpillSpace implements AutoCloseable {
  static final int BLOCK_BYTES = 16 << 10;

  private static final double MAX_HEAP_SHARE = 0.8;

  private final int blocksInMemory;
  private final Mapping mapping;
  private final MemorySegment memory;
  private final Path folder;
  private final Consumer<String> warn;
  private final BitSet used = new BitSet();
  private final Map<Integer, byte[]> refused = new ConcurrentHashMap<>();
  private final AtomicBoolean hasWarned = new AtomicBoolean();
  private @Nullable FileChannel file;
  private long maxFileBytes;
  private boolean isClosed;

  SpillSpace(long memoryBytes, Path folder, Consumer<String> warn) {
    blocksInMemory = Math.clamp(memoryBytes / BLOCK_BYTES, 1, Integer.MAX_VALUE);
    Mapping own = Mapping.anonymous((long) blocksInMemory * BLOCK_BYTES);
    mapping = own;
    memory = own.memory().reinterpret(Arena.ofAuto(), _ -> own.close());
    this.folder = folder;
    this.warn = warn;
  }

  /** Copies a whole block, and returns its number. */
  int store(byte[] content) {
    int block = allocate();
    if (block < blocksInMemory) {
      memory.asSlice((long) block * BLOCK_BYTES).copyFrom(MemorySegment.ofArray(content));
      return block;
    }
    try {
      FileChannel channel = fileFor(block);
      for (ByteBuffer rest = ByteBuffer.wrap(content); rest.hasRemaining(); ) {
        channel.write(rest, startInFile(block) + rest.position());
      }
    } catch (IOException e) {
      keepInHeap(block, content, e);
    }
    return block;
  }

  private void keepInHeap(int block, byte[] content, IOException cause) {
    ProcessLimits.throwIfReached(cause);
    String fault =
        Printable.of("%s takes no more of them (%s)".formatted(folder, cause.getMessage()));
    long heap = Runtime.getRuntime().maxMemory();
    if ((long) refused.size() * BLOCK_BYTES > MAX_HEAP_SHARE * heap) {
      free(List.of(block));
      throw new BatchbusException(
          "the row groups that are being shuffled do not fit in Java's %s, and %s. Free some space, or choose another --cache-dir"
              .formatted(Units.bytes(heap), fault),
          cause);
    }
    refused.put(block, content.clone());
    if (!hasWarned.getAndSet(true)) {
      warn.accept(
          "the row groups that are being shuffled stay in memory, since %s. Free some space, or choose another --cache-dir"
              .formatted(fault));
    }
  }

  /** Fills the target from that place in a block. */
  void read(int block, int offset, MemorySegment target) {
    if (block < blocksInMemory) {
      target.copyFrom(memory.asSlice((long) block * BLOCK_BYTES + offset, target.byteSize()));
      return;
    }
    byte[] inHeap = refused.get(block);
    if (inHeap != null) {
      target.copyFrom(MemorySegment.ofArray(inHeap).asSlice(offset, target.byteSize()));
      return;
    }
    try {
      MemorySegment found = LocalFiles.read(fileFor(block), startInFile(block) + offset, target);
      if (found.byteSize() < target.byteSize()) {
        throw new EOFException("it is cut off");
      }
    } catch (IOException e) {
      throw new BatchbusException(
          Printable.of(
              "a temporary file in %s cannot be read (%s). Choose another --cache-dir"
                  .formatted(folder, e.getMessage())),
          e);
    }
  }

  private long startInFile(int block) {
    return (long) (block - blocksInMemory) * BLOCK_BYTES;
  }

  private synchronized int allocate() {
    int block = used.nextClearBit(0);
    used.set(block);
    return block;
  }

  /** Once no block is in use, as when a cache holds the source, the memory and the file go. */
  synchronized void free(List<Integer> blocks) {
    for (int block : blocks) {
      refused.remove(block);
      used.clear(block);
    }
    if (used.isEmpty() && !blocks.isEmpty()) {
      mapping.discard(0, memory.byteSize());
      closeFile();
    }
  }

  private synchronized FileChannel fileFor(int block) throws IOException {
    if (isClosed) {
      throw new BatchbusException("the stream has ended");
    }
    if (file == null) {
      Files.createDirectories(
          folder,
          PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
      // On Linux its name goes at once, so that even a killed server leaves nothing.
      file =
          FileChannel.open(
              Files.createTempFile(folder, "spill", null), READ, WRITE, DELETE_ON_CLOSE);
      maxFileBytes = folder.toFile().getUsableSpace() / 2;
    }
    if (startInFile(block) >= maxFileBytes) {
      throw new IOException("half of its free space is used");
    }
    return file;
  }

  private void closeFile() {
    IOUtils.closeQuietly(file);
    file = null;
  }

  @Override
  public synchronized void close() {
    isClosed = true;
    closeFile();
  }
}
