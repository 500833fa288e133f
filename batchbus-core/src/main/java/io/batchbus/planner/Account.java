package io.batchbus.planner;

import java.util.ArrayDeque;
import java.util.BitSet;
import java.util.Deque;

/**
 * One consumer's leases, whatever the pace. A lease moves from {@code pending} (its block is being
 * prepared) to {@code offered} (the consumer's buffer) to {@code held} (the consumer took it).
 */
final class Account {
  /** A place in the consumer's order, with the samples that are owed after it. */
  record Lease(int block, long remaining) {}

  final int id;
  final int batchSize;
  final boolean joinsNow;
  final Deque<Lease> pending = new ArrayDeque<>();
  final Deque<Lease> offered = new ArrayDeque<>();
  final BitSet held = new BitSet();

  /** Whether it is inside an epoch. */
  boolean reading;

  /** Whether it reads no more, and only holds blocks. */
  boolean left;

  /** Whether its process is in an epoch of a longer stream, or in another of this one. */
  boolean busyElsewhere;

  /** It has had, or abandoned, the pass before this one. */
  long firstNewPass;

  long lastHeardNs;
  long lastMovedNs;

  /** Since when it could have moved, and has not. */
  long idleSinceNs;

  Account(int id, int batchSize, boolean joinsNow, long nowNs) {
    this.id = id;
    this.batchSize = batchSize;
    this.joinsNow = joinsNow;
    lastHeardNs = nowNs;
    lastMovedNs = nowNs;
    idleSinceNs = nowNs;
  }

  /** It began or ended an epoch, or took a block. */
  void moved(long nowNs) {
    lastMovedNs = nowNs;
    idleSinceNs = nowNs;
  }

  /** Returns how many of its leases it has not taken yet. */
  int ahead() {
    return pending.size() + offered.size();
  }
}
