package io.batchbus.reader;

import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ServerLink;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Counts the users of each block that a reader holds, and keeps the server informed: with the next
 * batch, or else with the next heartbeat. The connection is what keeps the leases alive, so it
 * outlasts the reader until the last of them has ended.
 */
final class Leases {
  private static final Duration HEARTBEAT = Duration.ofMillis(500);

  final ReaderActivity activity;

  private final ServerLink link;
  private final Runnable whenAllEnded;
  private final Map<Integer, Integer> users = new HashMap<>();
  private final List<Integer> released = new ArrayList<>();
  private final Thread heart =
      Thread.ofPlatform().name("batchbus-heartbeat").daemon().unstarted(this::beat);
  private long taken;
  private long reportedTaken;
  private long waitedNs;
  private boolean detached;

  private Leases(ServerLink link, ReaderActivity activity, Runnable whenAllEnded) {
    this.link = link;
    this.activity = activity;
    this.whenAllEnded = whenAllEnded;
  }

  static Leases start(ServerLink link, ReaderActivity activity, Runnable whenAllEnded) {
    Leases leases = new Leases(link, activity, whenAllEnded);
    leases.heart.start();
    return leases;
  }

  /** Takes an offer, as the block's first user. */
  synchronized void take(int block) {
    taken++;
    users.put(block, 1);
  }

  /** Makes that slice one more user of its block. */
  synchronized RowSlice share(RowSlice slice) {
    if (slice.block() != RowSlice.PRIVATE) {
      users.merge(slice.block(), 1, Integer::sum);
    }
    return slice;
  }

  synchronized void release(List<RowSlice> slices) {
    for (RowSlice slice : slices) {
      if (slice.block() != RowSlice.PRIVATE) {
        release(slice.block());
      }
    }
  }

  synchronized void release(int block) {
    if (users.merge(block, -1, Integer::sum) == 0) {
      users.remove(block);
      released.add(block);
      endIfUnused();
    }
  }

  synchronized void waited(long ns) {
    waitedNs += ns;
  }

  /** Tells the server what has changed, if anything has. */
  synchronized void report() {
    if (taken > reportedTaken || !released.isEmpty()) {
      sendProgress();
    }
  }

  synchronized void detach() {
    report();
    link.send(new Frame.Detach());
    detached = true;
    activity.close();
    endIfUnused();
  }

  private void endIfUnused() {
    if (detached && users.isEmpty()) {
      heart.interrupt();
      link.close();
      whenAllEnded.run();
    }
  }

  private synchronized void sendProgress() {
    link.send(
        new Frame.Progress(taken, waitedNs, activity.isBusyElsewhere(), List.copyOf(released)));
    reportedTaken = taken;
    released.clear();
  }

  private void beat() {
    try {
      while (true) {
        Thread.sleep(HEARTBEAT);
        if (link.flush()) { // Heartbeats do not pile up behind a frozen server.
          sendProgress();
        }
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
