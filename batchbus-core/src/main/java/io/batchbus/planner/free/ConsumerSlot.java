package io.batchbus.planner.free;

import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.order.WindowedShuffle;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.source.SampleRandom;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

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

