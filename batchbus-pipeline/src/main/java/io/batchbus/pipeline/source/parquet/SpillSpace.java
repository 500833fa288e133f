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
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedChannelException;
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
import java.util.zip.CRC32C;
import org.apache.commons.io.IOUtils;
import org.jspecify.annotations.Nullable;

/**
 * Numbered blocks for a source's unpacked row groups. The lowest numbers are in a fixed amount of
 * memory, and the others in a file without a name, which the kernel caches as far as memory is
 * spare. A block that the file refuses stays in the heap.
 *
 * <p>The file is read and not mapped, so that its pages never count as the server's own. A network
 * file system may lose a write after it has accepted it, and the place would then show an earlier
 * block. So the file's blocks have checksums.
 */
final class SpillSpace implements AutoCloseable {
  static final int BLOCK_BYTES = 16 << 10;

  private static final double MAX_HEAP_SHARE = 0.8;

  /** One in memory has no checksum. */
  record Block(int number, int checksum) {}

  private final int blocksInMemory;
  private final Mapping mapping;
  private final MemorySegment memory;
  private final Path folder;
  private final Consumer<String> warn;
  private final BitSet used = new BitSet();
  private final Map<Block, byte[]> refused = new ConcurrentHashMap<>();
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

  /** Copies a whole block. */
  Block store(byte[] content) {
    int number = allocate();
    if (number < blocksInMemory) {
      memory.asSlice((long) number * BLOCK_BYTES).copyFrom(MemorySegment.ofArray(content));
      return new Block(number, 0);
    }
    Block block = new Block(number, checksumOf(MemorySegment.ofArray(content)));
    try {
      FileChannel channel = fileFor(block);
      for (ByteBuffer rest = ByteBuffer.wrap(content); rest.hasRemaining(); ) {
        channel.write(rest, startInFile(block) + rest.position());
      }
    } catch (ClosedChannelException e) {
      throw ended();
    } catch (IOException e) {
      keepInHeap(block, content, e);
    }
    return block;
  }

  private void keepInHeap(Block block, byte[] content, IOException cause) {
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
  void read(Block block, int offset, MemorySegment target) {
    MemorySegment whole;
    if (block.number < blocksInMemory) {
      whole = memory.asSlice((long) block.number * BLOCK_BYTES, BLOCK_BYTES);
    } else if (refused.containsKey(block)) {
      whole = MemorySegment.ofArray(refused.get(block));
    } else if (target.byteSize() == BLOCK_BYTES) {
      readFromFile(block, target);
      return;
    } else {
      whole = MemorySegment.ofArray(new byte[BLOCK_BYTES]);
      readFromFile(block, whole);
    }
    target.copyFrom(whole.asSlice(offset, target.byteSize()));
  }

  private void readFromFile(Block block, MemorySegment whole) {
    try {
      MemorySegment found = LocalFiles.read(fileFor(block), startInFile(block), whole);
      if (found.byteSize() < BLOCK_BYTES || checksumOf(found) != block.checksum) {
        throw new IOException("it does not hold what was written");
      }
    } catch (ClosedChannelException e) {
      throw ended();
    } catch (IOException e) {
      throw new BatchbusException(
          Printable.of(
              "a temporary file in %s cannot be read (%s). Choose another --cache-dir"
                  .formatted(folder, e.getMessage())),
          e);
    }
  }

  private static int checksumOf(MemorySegment content) {
    CRC32C checksum = new CRC32C();
    checksum.update(content.asByteBuffer());
    return (int) checksum.getValue();
  }

  /** The end of a stream closes the file, or interrupts a thread that uses it, which does too. */
  private static BatchbusException ended() {
    return new BatchbusException("the stream has ended");
  }

  private long startInFile(Block block) {
    return (long) (block.number - blocksInMemory) * BLOCK_BYTES;
  }

  private synchronized int allocate() {
    int block = used.nextClearBit(0);
    used.set(block);
    return block;
  }

  /** Once no block is in use, as when a cache holds the source, the memory and the file go. */
  synchronized void free(List<Block> blocks) {
    for (Block block : blocks) {
      refused.remove(block);
      used.clear(block.number);
    }
    if (used.isEmpty() && !blocks.isEmpty()) {
      mapping.discard(0, memory.byteSize());
      closeFile();
    }
  }

  private synchronized FileChannel fileFor(Block block) throws IOException {
    if (isClosed) {
      throw ended();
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
