package io.batchbus.reader;

import io.batchbus.Keep;
import io.batchbus.protocol.Frame;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Looks at a growing source until a trigger fires. All ranks of a group look together, and the
 * server tells each what rank 0 has decided.
 */
final class TriggerLoop implements Iterator<Trigger> {
  /** In place of a trigger's end: the loop has waited long enough. */
  private static final int GIVE_UP = Integer.MAX_VALUE;

  private static final long MIN_PAUSE_NS = Duration.ofMillis(200).toNanos();
  private static final long MAX_PAUSE_NS = Duration.ofSeconds(5).toNanos();

  /** A source that is slow to list is left alone for this many times as long. */
  private static final int PAUSE_FACTOR = 4;

  /** See {@link Triggers}. An amount or a limit of 0 means none. */
  record Policy(
      int samples,
      Optional<Duration> period,
      Optional<Predicate<long[]>> when,
      int window,
      int limit,
      Keep keep,
      int epochs,
      int start,
      Optional<Duration> timeout) {}

  private final EpochReader reader;
  private final Policy policy;
  private Optional<Trigger> upcoming = Optional.empty();
  private boolean hasEnded;

  TriggerLoop(EpochReader reader, Policy policy) {
    this.reader = reader;
    this.policy = policy;
  }

  @Override
  public boolean hasNext() {
    if (upcoming.isEmpty() && !hasEnded) {
      upcoming = unfinished().or(this::await);
      hasEnded = upcoming.isEmpty();
    }
    return !hasEnded;
  }

  @Override
  public Trigger next() {
    if (!hasNext()) {
      throw new NoSuchElementException("no trigger has fired in time");
    }
    Trigger trigger = upcoming.orElseThrow();
    upcoming = Optional.empty();
    return trigger;
  }

  private Optional<Trigger> unfinished() {
    ReaderState state = reader.place();
    TriggerLog log = reader.triggerLog();
    if (log.isRestored()) {
      reader.look(0); // This server may not have seen all samples of the log yet.
    }
    long done = state.epoch - log.firstEpoch();
    if (!log.isRestored()
        || log.samples().isEmpty()
        || (done >= policy.epochs && !state.isInAnEpoch())) {
      return Optional.empty();
    }
    int last = log.ends().size() - 1;
    reader.log(new TriggerLog(log.ends(), log.sinceMs(), log.firstEpoch(), log.samples(), false));
    return Optional.of(
        new Trigger(last, log.samples(), newIn(log, last, log.endOf(last)), done, true));
  }

  private Optional<Trigger> await() {
    TriggerLog log = reader.triggerLog();
    reader.log(log.waitingSince(log.sinceMs()));
    int number = log.ends().size();
    int seen = log.endOf(number - 1);
    reader.pick(
        new Frame.Pick(List.of(seen, seen), policy.limit, policy.keep, 0)); // It may refuse.
    long startNs = System.nanoTime();
    BitSet fresh = new BitSet();
    for (int size = 0, end = 0; ; ) {
      long lookNs = System.nanoTime();
      Frame.Looked looked = reader.look(end);
      if (looked.triggerEnd() > 0) {
        return Optional.of(looked.triggerEnd()).filter(each -> each != GIVE_UP).map(this::fire);
      }
      long pauseNs =
          Math.clamp(PAUSE_FACTOR * (System.nanoTime() - lookNs), MIN_PAUSE_NS, MAX_PAUSE_NS);
      int before = fresh.length();
      fresh = looked.sourceSamples() == size ? fresh : newIn(log, number, looked.sourceSamples());
      size = looked.sourceSamples();
      end = endAmong(fresh, fresh.length() > before);
      end = end == 0 ? 0 : Math.max(end, looked.unordered());
      Duration waited = Duration.ofNanos(System.nanoTime() - startNs);
      if (end == 0 && policy.timeout.filter(limit -> waited.compareTo(limit) >= 0).isPresent()) {
        end = GIVE_UP;
      }
      LockSupport.parkNanos(end == 0 ? pauseNs : 0);
    }
  }

  /** Returns where a trigger ends among those new samples, or 0 if none fires. */
  private int endAmong(BitSet fresh, boolean hasGrown) {
    if (policy.samples > 0 && fresh.cardinality() >= policy.samples) {
      return fresh.stream().skip(policy.samples - 1L).findFirst().orElseThrow() + 1;
    }
    TriggerLog log = reader.triggerLog();
    long nowMs = System.currentTimeMillis();
    boolean isDue =
        policy.period.filter(time -> nowMs - log.sinceMs() >= time.toMillis()).isPresent();
    if (isDue && fresh.isEmpty()) {
      reader.log(log.waitingSince(nowMs));
    }
    boolean fires =
        isDue
            || (hasGrown
                && policy
                    .when
                    .filter(own -> own.test(fresh.stream().asLongStream().toArray()))
                    .isPresent());
    return fires ? fresh.length() : 0;
  }

  private BitSet newIn(TriggerLog log, int number, int end) {
    int first = Math.min(end, Math.max(policy.start, log.endOf(number - 1)));
    return reader.pick(new Frame.Pick(List.of(first, end), 0, Keep.NEWEST, 0));
  }

  private Trigger fire(int end) {
    TriggerLog log = reader.triggerLog();
    int number = log.ends().size();
    List<Integer> ends = Stream.concat(log.ends().stream(), Stream.of(end)).toList();
    int first = Math.max(0, ends.size() - policy.window);
    List<Integer> bounds = new ArrayList<>(List.of(log.endOf(first - 1)));
    bounds.addAll(policy.keep == Keep.BY_TRIGGER ? ends.subList(first, ends.size()) : List.of(end));
    BitSet samples = reader.pick(new Frame.Pick(bounds, policy.limit, policy.keep, number));
    Trigger trigger = new Trigger(number, samples, newIn(log, number, end), 0, false);
    reader.fire(
        new TriggerLog(ends, System.currentTimeMillis(), reader.place().epoch, samples, false));
    return trigger;
  }
}
