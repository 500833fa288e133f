package io.batchbus.planner;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** As {@link Simulation}, for consumers that request their batches. */
final class RequestSimulation {
  final Planner planner;
  final Map<Integer, Job> jobs = new LinkedHashMap<>();
  final List<Action.Prepare> preparing = new ArrayList<>();
  long prepared;

  private final Map<Integer, Action.Prepare> contents = new HashMap<>();
  private int nextId;

  RequestSimulation(Plan plan, int replayBlocks) {
    planner = new Planner(plan, new Simulation.Memory(plan.maxBlocks(), replayBlocks));
  }

  final class Job {
    final int id = nextId++;

    private final Deque<Action.Offer> offers = new ArrayDeque<>();
    private final Deque<List<Long>> expected = new ArrayDeque<>();
    private final Set<Long> passes = new HashSet<>();
    private final Set<Map.Entry<Long, List<Long>>> had = new HashSet<>();
    private boolean reading;

    /** Ends any epoch, and requests all of the next. */
    Job begin(long pass, List<List<Long>> batches) {
      if (reading) {
        planner.end(id, expected.isEmpty());
      }
      reading = true;
      offers.clear();
      passes.clear();
      expected.clear();
      expected.addAll(batches);
      planner.begin(id, Demand.ALL);
      batches.forEach(batch -> planner.request(id, pass, batch));
      settle();
      return this;
    }

    /** Takes a batch, if one is on offer. */
    boolean take() {
      Action.Offer offer = offers.poll();
      if (offer != null) {
        Action.Prepare content = contents.get(offer.block());
        assertEquals(expected.remove(), content.samples());
        passes.add(content.pass());
        had.add(Map.entry(content.pass(), content.samples()));
        planner.took(id, 1);
        planner.release(id, offer.block());
        settle();
      }
      return offer != null;
    }

    void read(int count) {
      for (int step = 0; step < count; step++) {
        while (!preparing.isEmpty()) {
          finishPreparing(0);
        }
        assertTrue(take(), "it had to wait");
      }
    }

    /** Returns those of this epoch. */
    Set<Long> passes() {
      return passes;
    }

    /** Returns how many of all its batches differed in their samples or their augmentation. */
    int distinctBatches() {
      return had.size();
    }

    void die() {
      jobs.remove(id);
      planner.disconnect(id);
      settle();
    }
  }

  Job attach(int batchSize) {
    Job job = new Job();
    jobs.put(job.id, job);
    planner.attach(job.id, 0, batchSize, false, Optional.empty());
    return job;
  }

  int blocksUsed() {
    return contents.size();
  }

  void finishPreparing(int which) {
    planner.prepared(preparing.remove(which), 1, false);
    settle();
  }

  private void settle() {
    for (Action action : planner.plan()) {
      switch (action) {
        case Action.Prepare order -> {
          assertFalse(isInUse(order.block()), "a block was reused while in use");
          contents.put(order.block(), order);
          preparing.add(order);
          prepared++;
        }
        case Action.Offer offer -> {
          assertFalse(preparing.contains(contents.get(offer.block())), "offered unfinished");
          jobs.get(offer.consumer()).offers.add(offer);
        }
        default -> throw new AssertionError(action);
      }
    }
  }

  private boolean isInUse(int block) {
    return preparing.contains(contents.get(block))
        || jobs.values().stream()
            .flatMap(job -> job.offers.stream())
            .anyMatch(offer -> offer.block() == block);
  }
}
