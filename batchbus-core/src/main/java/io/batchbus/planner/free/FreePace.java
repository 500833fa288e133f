package io.batchbus.planner.free;

import io.batchbus.planner.draw.Tickets;
import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.lease.Pace;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/**
 * Nobody waits: each consumer's buffer is kept full, whatever the others do. The {@link
 * BlockSelector} sees to it that a block made for one consumer serves as many others as it can.
 */
public final class FreePace implements Pace {
  private static final long NEVER = Long.MAX_VALUE;

  private final Plan plan;
  private final BlockTable blocks;
  private final BlockPicker picker;
  private final PassNumbers passes = new PassNumbers();

  /** For epochs that hold each of their samples once. */
  private final BlockSelector plain;

  /** For drawn epochs. */
  private final Map<Tickets, BlockSelector> drawing = new HashMap<>();

  private final Map<ConsumerLeases, BlockSelector> selectors = new HashMap<>();

  /** Since when each has had nothing, with no block free. */
  private final Map<ConsumerLeases, Long> starvedSinceNs = new LinkedHashMap<>();

  public FreePace(Plan plan, BlockTable blocks) {
    this.plan = plan;
    this.blocks = blocks;
    picker = new BlockPicker(blocks);
    plain =
        switch (plan.passes()) {
          case SHUFFLED -> new ShuffledSelector(plan, blocks, picker, passes);
          case FIXED -> new FixedOrderSelector(plan, blocks);
          case REQUESTED -> new RequestSelector(plan, blocks);
          default -> new InOrderSelector(plan, blocks, picker, passes);
        };
    picker.selectors.add(plain);
  }

  @Override
  public void attach(ConsumerLeases leases) {
    starvedSinceNs.put(leases, NEVER);
    passes.attach();
    join(leases, plain);
  }

  private void join(ConsumerLeases leases, BlockSelector selector) {
    selectors.put(leases, selector);
    picker.selectors.add(selector);
    selector.attach(leases);
  }

  private void quit(ConsumerLeases leases) {
    BlockSelector selector = Objects.requireNonNull(selectors.remove(leases));
    selector.leave(leases);
    if (!selectors.containsValue(selector) && drawing.values().remove(selector)) {
      picker.selectors.remove(selector);
    }
  }

  private BlockSelector selectorOf(ConsumerLeases leases) {
    return Objects.requireNonNull(selectors.get(leases));
  }

  @Override
  public void rewind(long pass) {
    passes.rewind(pass);
    plain.rewind(pass);
  }

  @Override
  public void begin(ConsumerLeases leases) {
    BlockSelector fitting = leases.drawn.map(epoch -> drawingFrom(epoch.tickets)).orElse(plain);
    if (!fitting.equals(selectorOf(leases))) {
      quit(leases);
      join(leases, fitting);
    }
    fitting.begin(leases);
  }

  private BlockSelector drawingFrom(Tickets tickets) {
    return drawing.computeIfAbsent(
        tickets, _ -> new DrawSelector(plan, blocks, picker, passes, tickets));
  }

  @Override
  public void end(ConsumerLeases leases, boolean completed) {
    selectorOf(leases).end(leases);
  }

  @Override
  public void leave(ConsumerLeases leases) {
    starvedSinceNs.remove(leases);
    passes.leave();
    quit(leases);
  }

  @Override
  public void grow(int from, int to) {
    plain.grow(from, to);
  }

  @Override
  public void request(ConsumerLeases leases, long pass, List<Long> batch) {
    plain.request(leases, pass, batch);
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
            needsBlock(leases, nowNs) && leases.hasNothingComing() && !searching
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
        && !selectorOf(leases).holdsBack(leases, nowNs);
  }

  private boolean serve(ConsumerLeases leases, List<Action> actions) {
    Optional<BlockSelector.Share> share = selectorOf(leases).next(leases, actions);
    share.ifPresent(found -> leases.lease(found.block(), found.samples(), found.marks()));
    return share.isPresent();
  }
}
