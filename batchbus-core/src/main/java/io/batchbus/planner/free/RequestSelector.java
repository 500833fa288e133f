package io.batchbus.planner.free;

import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.SequencedMap;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The free pace of consumers that request each of their batches. The planner only compares the
 * requests. The newest blocks are kept for others who may ask for the same batch, and nobody gets a
 * block twice, since a batch that comes again must be augmented anew.
 */
final class RequestSelector implements BlockSelector {
  private static final int MAX_OPEN_REQUESTS = 4096;

  private record Request(long pass, List<Long> batch) {}

  private record Requester(Deque<Request> open, PassHistory history) {}

  private record KeptBlock(int block, long pass, List<Long> batch, Set<ConsumerLeases> takenBy) {}

  private final Plan plan;
  private final BlockTable blocks;
  private final Map<ConsumerLeases, Requester> requesters = new HashMap<>();
  private final SequencedMap<Integer, KeptBlock> byBlock = new LinkedHashMap<>();
  private final Map<List<Long>, List<KeptBlock>> byBatch = new HashMap<>();

  RequestSelector(Plan plan, BlockTable blocks) {
    this.plan = plan;
    this.blocks = blocks;
  }

  @Override
  public void attach(ConsumerLeases leases) {
    requesters.put(leases, new Requester(new ArrayDeque<>(), new PassHistory()));
  }

  @Override
  public void rewind(long pass) {
    byBlock.clear();
    byBatch.clear();
  }

  @Override
  public void begin(ConsumerLeases leases) {
    requesterOf(leases).history().beginEpoch();
  }

  @Override
  public void request(ConsumerLeases leases, long pass, List<Long> batch) {
    if (requestsOf(leases).size() == MAX_OPEN_REQUESTS) {
      throw new IllegalArgumentException("it has too many open requests");
    }
    requestsOf(leases).add(new Request(pass, batch));
  }

  @Override
  public void end(ConsumerLeases leases) {
    requestsOf(leases).clear();
  }

  @Override
  public void leave(ConsumerLeases leases) {
    requesters.remove(leases);
  }

  @Override
  public void grow(int from, int to) {
    throw new UnsupportedOperationException("requests know no size");
  }

  @Override
  public boolean holdsBack(ConsumerLeases leases, long nowNs) {
    return requestsOf(leases).isEmpty();
  }

  @Override
  public Optional<Share> next(ConsumerLeases leases, List<Action> actions) {
    Request request = requestsOf(leases).element();
    PassHistory history = requesterOf(leases).history();
    long own = history.own(request.pass());
    Optional<KeptBlock> found =
        byBatch.getOrDefault(request.batch(), List.of()).stream()
            .filter(held -> !held.takenBy().contains(leases) && history.accepts(held.pass(), own))
            .findFirst()
            .or(() -> make(own, request.batch(), actions));
    found.ifPresent(
        held -> {
          requestsOf(leases).remove();
          history.add(held.pass(), own);
          held.takenBy().add(leases);
          blocks.lease(held.block());
        });
    return found.map(held -> new Share(held.block(), List.of()));
  }

  private Optional<KeptBlock> make(long pass, List<Long> batch, List<Action> actions) {
    int kept =
        Math.min(blocks.replayBlocks(), MAX_KEPT_BLOCKS) + plan.blocksAhead(1) * requesters.size();
    while (byBlock.size() > kept) {
      forget(byBlock.firstEntry().getValue());
    }
    OptionalInt block = blocks.pick(number -> mayBeWanted(byBlock.get(number)));
    if (block.isEmpty()) {
      return Optional.empty();
    }
    forget(byBlock.get(block.getAsInt()));
    KeptBlock held = new KeptBlock(block.getAsInt(), pass, batch, new HashSet<>());
    byBlock.put(held.block(), held);
    byBatch.computeIfAbsent(held.batch(), _ -> new ArrayList<>()).add(held);
    blocks.prepare(held.block());
    actions.add(new Action.Prepare(held.block(), pass, batch));
    return Optional.of(held);
  }

  private boolean mayBeWanted(@Nullable KeptBlock held) {
    return held != null && !held.takenBy().containsAll(requesters.keySet());
  }

  private void forget(@Nullable KeptBlock held) {
    if (held != null) {
      byBlock.remove(held.block());
      List<KeptBlock> alike = Objects.requireNonNull(byBatch.get(held.batch()));
      alike.remove(held);
      if (alike.isEmpty()) {
        byBatch.remove(held.batch());
      }
    }
  }

  private Deque<Request> requestsOf(ConsumerLeases leases) {
    return requesterOf(leases).open();
  }

  private Requester requesterOf(ConsumerLeases leases) {
    return Objects.requireNonNull(requesters.get(leases));
  }
}
