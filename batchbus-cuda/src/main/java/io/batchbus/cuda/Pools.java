package io.batchbus.cuda;

import io.batchbus.BatchbusException;
import io.batchbus.device.PoolMirror;
import java.lang.foreign.MemorySegment;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** A stream's pools: one on its own GPU, and one on each further GPU that a consumer has named. */
final class Pools implements PoolMirror {
  private static final int FOR_ALL_CONTEXTS = 1;

  private record Further(Pool pool, boolean isPeer) {}

  private final MemorySegment host;
  private final Pool own;
  private final boolean isPinned;
  private final Map<String, Further> further = new LinkedHashMap<>();

  Pools(Gpu gpu, MemorySegment host, Consumer<String> warn) {
    this.host = host;
    own = new Pool(gpu, host.byteSize());
    isPinned =
        gpu.inContext(() -> Driver.PIN.attempt(host.address(), host.byteSize(), FOR_ALL_CONTEXTS))
            == 0;
    if (!isPinned) {
      warn.accept(
          "the pool cannot be pinned, so uploads are slower. Lower --memory, or raise ulimit -l");
    }
  }

  @Override
  public void spread(List<Content> blocks) {
    for (Content block : blocks) {
      for (Range range : block.onHost()) {
        own.upload(host, range);
        for (Further other : further.values()) {
          if (other.isPeer()) {
            own.copyTo(other.pool(), range);
          } else { // The driver would take it back to the host first.
            other.pool().upload(host, range);
          }
        }
      }
      for (Range range : block.onDevice()) {
        further.values().forEach(other -> own.copyTo(other.pool(), range));
      }
    }
    own.awaitCopies();
    further.values().forEach(other -> other.pool().awaitCopies());
  }

  @Override
  public void download(List<Range> ranges) {
    ranges.forEach(range -> own.download(host, range));
    own.awaitCopies();
  }

  @Override
  public Export export(String id) {
    if (id.equals(own.gpu.id())) {
      return own.export();
    }
    Further known = further.get(id);
    return known != null ? known.pool().export() : add(id);
  }

  private Export add(String id) {
    Gpu gpu = Gpu.open(id);
    Pool pool = null;
    try {
      pool = new Pool(gpu, host.byteSize());
      Export export = pool.export();
      boolean isPeer = own.connectTo(pool);
      own.copyTo(pool, new Range(0, host.byteSize()));
      own.awaitCopies();
      further.put(id, new Further(pool, isPeer));
      return export;
    } catch (BatchbusException e) {
      if (pool != null) {
        pool.close();
      }
      gpu.close();
      throw e;
    }
  }

  @Override
  public void close() {
    for (Further other : further.values()) {
      other.pool().close();
      other.pool().gpu.close();
    }
    if (isPinned) {
      own.gpu.call(Driver.UNPIN, host.address());
    }
    own.close();
  }
}
