package io.batchbus.planner.free;

import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.lease.Pace;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Nobody waits: each consumer's buffer is kept full, whatever the others do. The {@link
 * BlockSelector} sees to it that a block made for one consumer serves as many others as it can.
 */
public final class FreePace implements Pace {
  private static final long NEVER = Long.MAX_VALUE;

  private final Plan plan;
  private final BlockSelector selector;

  /** Since when each has had nothing, with no block free. */
  private final Map<ConsumerLeases, Long> starvedSinceNs = new LinkedHashMap<>();

  public FreePace(Plan plan, BlockTable blocks) {
    this.plan = plan;
    selector =
        switch (plan.passes()) {
          case SHUFFLED -> new ShuffledSelector(plan, blocks);
          case FIXED -> new FixedOrderSelector(plan, blocks);
          case REQUESTED -> new RequestSelector(plan, blocks);
          default -> new InOrderSelector(plan, blocks);
        };
  }

  @Override
  public void attach(ConsumerLeases leases) {
    starvedSinceNs.put(leases, NEVER);
    selector.attach(leases);
  }

  @Override
  public void rewind(long pass) {
    selector.rewind(pass);
  }

  @Override
  public void begin(ConsumerLeases leases) {
    selector.begin(leases);
  }

  @Override
  public void end(ConsumerLeases leases, boolean completed) {
    selector.end(leases);
  }

  @Override
  public void leave(ConsumerLeases leases) {
    starvedSinceNs.remove(leases);
    selector.leave(leases);
  }

  @Override
  public void grow(int from, int to) {
    selector.grow(from, to);
  }

  @Override
  public void request(ConsumerLeases leases, long pass, List<Long> batch) {
    selector.request(leases, pass, batch);
  }

  @Override
  public void schedule(long nowNs, List<Action> actions) {
    List<ConsumerLeases> waiting = new ArrayList<>(starvedSinceNs.keySet());
    while (!waiting.isEmpty()) { // A block each in turn, so that a short pool is shared fairly.
      waiting.removeIf(leases -> !needsBlock(leases, nowNs) || !serve(leases, actions));
    }
    boolean searching = actions.contains(new Action.Continue());
    starvedSinceNs.replaceAll(
        (leases, sinceNs) ->
            needsBlock(leases, nowNs) && leases.ahead() == 0 && !searching
                ? Math.min(sinceNs, nowNs)
                : NEVER);
    starvedSinceNs.forEach(
        (leases, sinceNs) -> {
          if (nowNs - sinceNs >= plan.stallTimeoutNs()) {
            actions.add(new Action.Starved(leases.id));
          }
        });
  }

  private boolean needsBlock(ConsumerLeases leases, long nowNs) {
    return leases.reading
        && leases.owed > 0
        && leases.ahead() < plan.blocksAhead(leases.batchSize)
        && !selector.holdsBack(leases, nowNs);
  }

  private boolean serve(ConsumerLeases leases, List<Action> actions) {
    Optional<BlockSelector.Share> share = selector.next(leases, actions);
    share.ifPresent(found -> leases.lease(found.block(), found.samples()));
    return share.isPresent();
  }
}
