package io.batchbus.os.linux;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.BatchbusException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

class ScratchPoolTest {
  private static final long MIB = 1 << 20;

  private final ScratchPool pool = new ScratchPool(0.5, () -> 100 * MIB, Duration.ofHours(1));

  @Test
  void threadsTogetherStayWithinTheShareAndNeverHaveTheSameBuffer() throws Exception {
    AtomicLong inUse = new AtomicLong();
    List<Future<?>> all = new ArrayList<>();
    try (ExecutorService threads = Executors.newCachedThreadPool()) {
      for (byte number = 0; number < 16; number++) {
        byte mark = number;
        all.add(threads.submit(() -> takeOften(mark, inUse)));
      }
      for (Future<?> each : all) {
        each.get();
      }
    }
  }

  private void takeOften(byte mark, AtomicLong inUse) {
    SplittableRandom random = new SplittableRandom(mark);
    for (int i = 0; i < 50; i++) {
      long bytes = random.nextLong(1, 20 * MIB);
      long other = random.nextLong(10 * MIB);
      try (ScratchPool.Lease lease = pool.take(bytes, other)) {
        assertTrue(inUse.addAndGet(bytes + other) <= 50 * MIB);
        lease.memory().set(JAVA_BYTE, 0, mark);
        Thread.yield();
        assertEquals(mark, lease.memory().get(JAVA_BYTE, 0));
        inUse.addAndGet(-bytes - other);
      }
    }
  }

  @Test
  void aLargeSampleIsNotOvertakenBySmallOnes() throws Exception {
    List<Long> served = new CopyOnWriteArrayList<>();
    ScratchPool.Lease held = pool.take(10 * MIB, 0);
    Thread large = inLine(70, served);
    Thread small = inLine(1, served);
    held.close();
    large.join();
    small.join();
    assertEquals(List.of(70L, 1L), served);
    assertFalse(ScratchPool.isWaiting(large));
  }

  private Thread inLine(long mebibytes, List<Long> served) throws InterruptedException {
    Thread thread =
        Thread.ofPlatform()
            .start(
                () -> {
                  try (ScratchPool.Lease _ = pool.take(mebibytes * MIB, 0)) {
                    served.add(mebibytes);
                  }
                });
    while (!ScratchPool.isWaiting(thread)) {
      Thread.sleep(1);
    }
    return thread;
  }

  @Test
  void whatCannotFitAloneIsRefusedAndBlocksNobody() {
    BatchbusException refusal =
        assertThrows(BatchbusException.class, () -> pool.take(40 * MIB, 40 * MIB));
    assertTrue(refusal.getMessage().contains("needs 80 MiB, which is over three quarters"));
    pool.take(70 * MIB, 0).close();
  }

  @Test
  void aReturnedBufferIsUsedAgain() {
    try (ScratchPool.Lease first = pool.take(20 * MIB, 0)) {
      first.memory().set(JAVA_BYTE, 0, (byte) 7);
    }
    try (ScratchPool.Lease second = pool.take(15 * MIB, 0)) {
      assertEquals(7, second.memory().get(JAVA_BYTE, 0));
    }
  }
}
