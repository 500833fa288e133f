package io.batchbus.planner.free;

import io.batchbus.planner.lease.ConsumerLeases;
import java.util.ArrayDeque;
import java.util.Deque;

/** A consumer of a shuffled stream. Its number is its bit in every set of consumers. */
final class ConsumerSlot {
  final int number;
  final ConsumerLeases leases;

  /** The blocks that it may be owed, oldest first. */
  final Deque<DrawnBlock> backlog = new ArrayDeque<>();

  /** How many blocks had been made when it last got one. */
  long servedAt;

  int sizeAtBegin;

  ConsumerSlot(int number, ConsumerLeases leases, long servedAt) {
    this.number = number;
    this.leases = leases;
    this.servedAt = servedAt;
  }
}
