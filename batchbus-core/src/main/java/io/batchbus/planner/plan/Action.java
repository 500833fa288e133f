package io.batchbus.planner.plan;

import io.batchbus.source.TicketSampler;
import java.util.List;
import java.util.Optional;

/** What the planner asks of the server, which owns all I/O. */
public sealed interface Action {
  /**
   * Fill the block with these samples, or else with the next batch, then call {@link
   * Planner#prepared}. With a sampler, they are its tickets.
   */
  record Prepare(
      int block, long pass, List<Long> samples, int recipe, Optional<TicketSampler> sampler)
      implements Action {
    /** A pace names no recipe. The planner repeats its order for each that needs the block. */
    public Prepare(int block, long pass, List<Long> samples) {
      this(block, pass, samples, 0, Optional.empty());
    }
  }

  /** An action that concerns one consumer. */
  sealed interface ForConsumer extends Action {
    int consumer();
  }

  /**
   * Hand those samples of a prepared block to a consumer that has {@code remaining} more to come.
   * It notes the marks as done, or without any the samples.
   */
  record Offer(
      int consumer,
      int block,
      List<Long> samples,
      List<Integer> marks,
      long remaining,
      boolean viewable)
      implements ForConsumer {}

  /** The pieces that start with these samples come next. */
  record Foresee(List<Long> samples) implements Action {}

  /** There is more to do: call {@code Planner#plan} again soon. */
  record Continue() implements Action {}

  /** The others no longer wait for this consumer. It loses nothing. */
  record LeftBehind(int consumer, boolean frozen) implements ForConsumer {}

  /** This consumer held a sequential source up, and gets no more blocks in this epoch. */
  record FellBehind(int consumer) implements ForConsumer {}

  /**
   * This consumer has waited too long for a free block: fail it, and call {@code Planner#leave}.
   */
  record Starved(int consumer) implements ForConsumer {}
}
