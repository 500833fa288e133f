package io.batchbus.planner;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Nobody waits: each consumer's buffer is kept full, whatever the others do. The {@link Stock} sees
 * to it that a block made for one consumer serves as many others as it can.
 */
final class FreePace implements Pace {
  private static final long NEVER = Long.MAX_VALUE;

  private final Plan plan;
  private final Stock stock;

  /** Since when each has had nothing, with no block free. */
  private final Map<Account, Long> starvedSinceNs = new LinkedHashMap<>();

  FreePace(Plan plan, BlockTable blocks) {
    this.plan = plan;
    stock =
        switch (plan.passes()) {
          case SHUFFLED -> new ShuffledStock(plan, blocks);
          case FIXED -> new FixedStock(plan, blocks);
          case REQUESTED -> new RequestedStock(plan, blocks);
          default -> new OrderedStock(plan, blocks);
        };
  }

  @Override
  public void attach(Account account) {
    starvedSinceNs.put(account, NEVER);
    stock.attach(account);
  }

  @Override
  public void rewind(long pass) {
    stock.rewind(pass);
  }

  @Override
  public void begin(Account account) {
    stock.begin(account);
  }

  @Override
  public void end(Account account, boolean completed) {
    stock.end(account);
  }

  @Override
  public void leave(Account account) {
    starvedSinceNs.remove(account);
    stock.leave(account);
  }

  @Override
  public void grow(int from, int to) {
    stock.grow(from, to);
  }

  @Override
  public void request(Account account, long pass, List<Long> batch) {
    stock.request(account, pass, batch);
  }

  @Override
  public void schedule(long nowNs, List<Action> actions) {
    List<Account> hungry = new ArrayList<>(starvedSinceNs.keySet());
    while (!hungry.isEmpty()) { // A block each in turn, so that a short pool is shared fairly.
      hungry.removeIf(account -> !isHungry(account, nowNs) || !feed(account, actions));
    }
    boolean searching = actions.contains(new Action.Continue());
    starvedSinceNs.replaceAll(
        (account, sinceNs) ->
            isHungry(account, nowNs) && account.ahead() == 0 && !searching
                ? Math.min(sinceNs, nowNs)
                : NEVER);
    starvedSinceNs.forEach(
        (account, sinceNs) -> {
          if (nowNs - sinceNs >= plan.stallTimeoutNs()) {
            actions.add(new Action.Starved(account.id));
          }
        });
  }

  private boolean isHungry(Account account, long nowNs) {
    return account.reading
        && account.owed > 0
        && account.ahead() < plan.blocksAhead(account.batchSize)
        && !stock.holdsBack(account, nowNs);
  }

  private boolean feed(Account account, List<Action> actions) {
    Optional<Stock.Share> share = stock.next(account, actions);
    share.ifPresent(found -> account.lease(found.block(), found.samples()));
    return share.isPresent();
  }
}
