package io.batchbus.planner;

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
final class RequestedStock implements Stock {
  private static final int MAX_OPEN_REQUESTS = 4096;

  private record Request(long pass, List<Long> batch) {}

  private record Requester(Deque<Request> open, PassHistory history) {}

  private record Lot(int block, long pass, List<Long> batch, Set<Account> takenBy) {}

  private final Plan plan;
  private final BlockTable blocks;
  private final Map<Account, Requester> requesters = new HashMap<>();
  private final SequencedMap<Integer, Lot> byBlock = new LinkedHashMap<>();
  private final Map<List<Long>, List<Lot>> byBatch = new HashMap<>();

  RequestedStock(Plan plan, BlockTable blocks) {
    this.plan = plan;
    this.blocks = blocks;
  }

  @Override
  public void attach(Account account) {
    requesters.put(account, new Requester(new ArrayDeque<>(), new PassHistory()));
  }

  @Override
  public void rewind(long pass) {
    byBlock.clear();
    byBatch.clear();
  }

  @Override
  public void begin(Account account) {
    requesterOf(account).history().beginEpoch();
  }

  @Override
  public void request(Account account, long pass, List<Long> batch) {
    if (requestsOf(account).size() == MAX_OPEN_REQUESTS) {
      throw new IllegalArgumentException("it has too many open requests");
    }
    requestsOf(account).add(new Request(pass, batch));
  }

  @Override
  public void end(Account account) {
    requestsOf(account).clear();
  }

  @Override
  public void leave(Account account) {
    requesters.remove(account);
  }

  @Override
  public void grow(int from, int to) {
    throw new UnsupportedOperationException("requests know no size");
  }

  @Override
  public boolean holdsBack(Account account, long nowNs) {
    return requestsOf(account).isEmpty();
  }

  @Override
  public Optional<Share> next(Account account, List<Action> actions) {
    Request request = requestsOf(account).element();
    PassHistory history = requesterOf(account).history();
    long own = history.own(request.pass());
    Optional<Lot> found =
        byBatch.getOrDefault(request.batch(), List.of()).stream()
            .filter(lot -> !lot.takenBy().contains(account) && history.accepts(lot.pass(), own))
            .findFirst()
            .or(() -> make(own, request.batch(), actions));
    found.ifPresent(
        lot -> {
          requestsOf(account).remove();
          history.add(lot.pass(), own);
          lot.takenBy().add(account);
          blocks.lease(lot.block());
        });
    return found.map(lot -> new Share(lot.block(), List.of()));
  }

  private Optional<Lot> make(long pass, List<Long> batch, List<Action> actions) {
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
    Lot lot = new Lot(block.getAsInt(), pass, batch, new HashSet<>());
    byBlock.put(lot.block(), lot);
    byBatch.computeIfAbsent(lot.batch(), _ -> new ArrayList<>()).add(lot);
    blocks.prepare(lot.block());
    actions.add(new Action.Prepare(lot.block(), pass, batch));
    return Optional.of(lot);
  }

  private boolean mayBeWanted(@Nullable Lot lot) {
    return lot != null && !lot.takenBy().containsAll(requesters.keySet());
  }

  private void forget(@Nullable Lot lot) {
    if (lot != null) {
      byBlock.remove(lot.block());
      List<Lot> alike = Objects.requireNonNull(byBatch.get(lot.batch()));
      alike.remove(lot);
      if (alike.isEmpty()) {
        byBatch.remove(lot.batch());
      }
    }
  }

  private Deque<Request> requestsOf(Account account) {
    return requesterOf(account).open();
  }

  private Requester requesterOf(Account account) {
    return Objects.requireNonNull(requesters.get(account));
  }
}
