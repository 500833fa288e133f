package io.batchbus.device;

import java.nio.ByteBuffer;
import java.util.List;

/**
 * Copies of a stream's pool on one GPU or more, in which each byte has the offset that it has on
 * the host. One platform thread at a time calls it, and each call returns when its copies are
 * complete.
 */
public interface PoolMirror extends AutoCloseable {
  /** Some bytes of the pool. */
  record Range(long offset, long bytes) {}

  /** What was written into the host's pool, and what into that of the stream's own GPU. */
  record Content(List<Range> onHost, List<Range> onDevice) {}

  /**
   * What lets another process map a GPU's pool.
   *
   * @param pattern what follows the pool there, to prove that the mapping works
   */
  record Export(ByteBuffer handle, ByteBuffer pattern) {}

  /** Brings that content to every GPU that has a pool. */
  void spread(List<Content> blocks);

  /** Copies from the stream's own GPU to the host. */
  void download(List<Range> ranges);

  /** Gives that GPU a pool, if it has none. Throws if it cannot, and is then as before. */
  Export export(String id);

  @Override
  void close();
}
