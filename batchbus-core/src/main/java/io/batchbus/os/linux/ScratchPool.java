package io.batchbus.os.linux;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.batchbus.BatchbusException;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Large buffers that threads take turns with, so that together they stay within a share of the free
 * memory. A thread whose buffer does not fit waits in line until others return theirs. A thread
 * that is alone may go over the share, so there is always progress.
 *
 * <p>Fresh pages cost a good part of a decode, so a returned buffer is kept for the next thread. It
 * goes back to the kernel once nobody has needed even half of it for a while.
 *
 * <p>A thread holds at most one buffer of a pool, and takes from several pools in a fixed order.
 */
public final class ScratchPool {
  private static final Duration KEPT_FOR = Duration.ofSeconds(3);
  private static final long MEASURED_EVERY_NS = 1_000_000_000;

  /** What a thread that is alone may take. Other pools and the Java heap grow meanwhile. */
  private static final double MAX_SHARE = 0.75;

  private static final long MIB = 1 << 20;
  private static final int M_MMAP_THRESHOLD = -3;
  private static final int M_TRIM_THRESHOLD = -1;
  private static final Set<Thread> WAITING = ConcurrentHashMap.newKeySet();

  /** One thread's turn with a buffer. Its content is arbitrary. */
  public final class Lease implements AutoCloseable {
    private final Buffer buffer;
    private final long bytes;
    private final long otherBytes;

    private Lease(Buffer buffer, long bytes, long otherBytes) {
      this.buffer = buffer;
      this.bytes = bytes;
      this.otherBytes = otherBytes;
    }

    public MemorySegment memory() {
      return buffer.mapping.memory().asSlice(0, bytes);
    }

    @Override
    public void close() {
      takeBack(this);
    }
  }

  private static final class Buffer {
    final Mapping mapping;
    final long bytes;
    long neededAtNs;

    Buffer(long bytes) {
      this.bytes = bytes;
      mapping = Mapping.anonymous(bytes);
      mapping.preferLargePages();
    }
  }

  private final double share;
  private final LongSupplier freeBytes;
  private final long keptForNs;
  private final Queue<Thread> line = new ArrayDeque<>();
  private final List<Buffer> idle = new ArrayList<>();
  private int leases;

  /** All buffers, idle or not, and the other bytes of the leases. */
  private long heldBytes;

  private long limitBytes;
  private long measuredAtNs = System.nanoTime() - MEASURED_EVERY_NS;
  private boolean isSweepDue;

  /** The share is of the memory that is free at each moment, from 0 to 1. */
  public ScratchPool(double share) {
    this(share, FreeMemory::bytes, KEPT_FOR);
  }

  ScratchPool(double share, LongSupplier freeBytes, Duration keptFor) {
    this.share = share;
    this.freeBytes = freeBytes;
    keptForNs = keptFor.toNanos();
  }

  /**
   * Returns whether a thread is in line at any pool. It is then not stuck, however long it waits.
   */
  public static boolean isWaiting(Thread thread) {
    return WAITING.contains(thread);
  }

  /**
   * Makes the C library return large blocks to the kernel as they are freed, from now on. Otherwise
   * it keeps up to 64 MiB for each thread, which is faster, but which no pool can count.
   */
  public static void stopMallocKeeping() {
    long _ = Libc.MALLOPT.invoke(M_MMAP_THRESHOLD, MIB);
    long _ = Libc.MALLOPT.invoke(M_TRIM_THRESHOLD, 2 * MIB);
  }

  /**
   * Waits for a buffer.
   *
   * @param otherBytes what the thread will allocate in other ways while it holds the buffer
   * @throws BatchbusException if the memory would not suffice even for this thread alone
   */
  public synchronized Lease take(long bytes, long otherBytes) {
    Thread self = Thread.currentThread();
    line.add(self);
    try {
      Buffer buffer;
      while (!self.equals(line.peek()) || (buffer = find(bytes, otherBytes)) == null) {
        stopMallocKeeping();
        WAITING.add(self);
        wait();
      }
      leases++;
      heldBytes += otherBytes;
      return new Lease(buffer, bytes, otherBytes);
    } catch (InterruptedException e) {
      self.interrupt();
      throw new CancellationException("interrupted while waiting for memory");
    } finally {
      WAITING.remove(self);
      line.remove(self);
      notifyAll();
    }
  }

  /** Returns nothing if the thread must wait. */
  private @Nullable Buffer find(long bytes, long otherBytes) {
    Optional<Buffer> fitting =
        idle.stream()
            .filter(each -> each.bytes >= bytes)
            .min(Comparator.comparingLong(b -> b.bytes));
    fitting.ifPresent(idle::remove);
    long more = otherBytes + (fitting.isPresent() ? 0 : bytes);
    if (fitting.isEmpty() && !idle.isEmpty()) {
      unmap(idle.removeLast()); // So that there are never more buffers than threads.
    }
    while (!fits(more) && !idle.isEmpty()) {
      unmap(idle.removeLast());
    }
    if (fitting.isPresent()) {
      if (fits(more) || (leases == 0 && fitsAlone(otherBytes))) {
        return fitting.get();
      }
      unmap(fitting.get());
    }
    measure();
    if (!fits(bytes + otherBytes)) {
      if (leases > 0) {
        return null;
      }
      if (!fitsAlone(bytes + otherBytes)) {
        throw new BatchbusException(
            "one sample needs %d MiB, which is over three quarters of the free memory. Give the job more memory"
                .formatted(Math.ceilDiv(bytes + otherBytes, MIB)));
      }
    }
    Buffer fresh = new Buffer(bytes);
    fresh.neededAtNs = System.nanoTime();
    heldBytes += bytes;
    return fresh;
  }

  private boolean fits(long moreBytes) {
    if (System.nanoTime() - measuredAtNs >= MEASURED_EVERY_NS) {
      measure();
    }
    return heldBytes + moreBytes <= limitBytes;
  }

  private void measure() {
    limitBytes = (long) (share * (double) freeBytes.getAsLong());
    measuredAtNs = System.nanoTime();
  }

  private boolean fitsAlone(long bytes) {
    return bytes <= (long) (MAX_SHARE * (double) freeBytes.getAsLong());
  }

  private synchronized void takeBack(Lease lease) {
    leases--;
    heldBytes -= lease.otherBytes;
    if (2 * lease.bytes >= lease.buffer.bytes) {
      lease.buffer.neededAtNs = System.nanoTime();
    }
    idle.add(lease.buffer);
    sweep();
    notifyAll();
  }

  private void sweep() {
    long nowNs = System.nanoTime();
    for (Buffer buffer : List.copyOf(idle)) {
      if (nowNs - buffer.neededAtNs >= keptForNs) {
        idle.remove(buffer);
        unmap(buffer);
      }
    }
    if (!isSweepDue && !idle.isEmpty()) {
      isSweepDue = true;
      CompletableFuture.delayedExecutor(keptForNs / 3, NANOSECONDS).execute(this::sweepAgain);
    }
  }

  private synchronized void sweepAgain() {
    isSweepDue = false;
    sweep();
  }

  private void unmap(Buffer buffer) {
    buffer.mapping.close();
    heldBytes -= buffer.bytes;
  }
}
