package io.batchbus.server.gpu;

import io.batchbus.BatchbusException;
import io.batchbus.planner.plan.Action;
import io.batchbus.protocol.Frame;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.Consumer;

/**
 * A producer may write its tensors on the GPU alone, until the first consumer needs them on the
 * host. This then downloads what is there, and has the producer write to the host from then on.
 */
final class HostCompletion {
  private static final Duration TIMEOUT = Duration.ofSeconds(60);

  private final Consumer<Action.Prepare> preparer;
  private final Consumer<Runnable> download;
  private final BitSet beingWritten = new BitSet();
  private final List<Runnable> waiting = new ArrayList<>();

  /** The download would overwrite what the producer fills in for these. */
  private final List<Action.Prepare> heldBack = new ArrayList<>();

  private OptionalLong downloadsSinceNs = OptionalLong.empty();
  private boolean isIncomplete;
  private boolean isNeeded;

  /** {@code download} takes what to run when it has ended. */
  HostCompletion(Consumer<Action.Prepare> preparer, Consumer<Runnable> download) {
    this.preparer = preparer;
    this.download = download;
  }

  boolean isIncomplete() {
    return isIncomplete;
  }

  boolean allowWrites(List<Frame.BlockRange> ranges) {
    if (!isNeeded) {
      isIncomplete = true;
      ranges.forEach(range -> beingWritten.set(range.block()));
    }
    return !isNeeded;
  }

  void prepared(int block) {
    beingWritten.clear(block);
  }

  void submit(Action.Prepare order) {
    if (downloadsSinceNs.isPresent()) {
      heldBack.add(order);
    } else {
      preparer.accept(order);
    }
  }

  void request(Runnable whenComplete) {
    isNeeded = true;
    waiting.add(whenComplete);
  }

  void step(long nowNs) {
    if (!isIncomplete) {
      answer();
    } else if (downloadsSinceNs.isPresent()) {
      if (nowNs - downloadsSinceNs.getAsLong() > TIMEOUT.toNanos()) {
        throw new BatchbusException(
            "the GPU has not finished a copy in %s. Check it with nvidia-smi"
                .formatted(Units.seconds(TIMEOUT)));
      }
    } else if (isNeeded && beingWritten.isEmpty()) {
      downloadsSinceNs = OptionalLong.of(nowNs);
      download.accept(this::downloaded);
    }
  }

  private void downloaded() {
    isIncomplete = false;
    downloadsSinceNs = OptionalLong.empty();
    heldBack.forEach(preparer);
    heldBack.clear();
  }

  private void answer() {
    waiting.forEach(Runnable::run);
    waiting.clear();
  }
}
