package io.batchbus.server.group;

import io.batchbus.protocol.Frame;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Finds the ranks that keep the others of their group waiting, and words the failure. */
final class RankWatchdog {
  /** A rank that has been reading may be validating, or saving a checkpoint. */
  private static final int STALL_TIMEOUTS_FOR_A_BUSY_RANK = 10;

  /** Whether the group has made progress since the last check. */
  boolean moved;

  private final ConsumerGroup.Context context;
  private final int size;
  private final Map<Integer, GroupMember> members;
  private long blockedSinceNs;

  /** Takes the group's own map of its members, by rank. */
  RankWatchdog(ConsumerGroup.Context context, int size, Map<Integer, GroupMember> members) {
    this.context = context;
    this.size = size;
    this.members = members;
  }

  /** Returns the group's last frame if a rank has kept another waiting for too long. */
  Optional<Frame.Closed> check(long nowNs, boolean started, boolean inPass) {
    Optional<GroupMember> waiter =
        members.values().stream().filter(GroupMember::mayBeWaiting).findFirst();
    List<Integer> late =
        waiter
            .map(
                own ->
                    own.look.isPresent()
                        ? ranksNotLooking()
                        : inPass ? ranksHoldingUp(own) : absentRanks())
            .orElse(List.of());
    if (late.isEmpty() || moved) {
      moved = false;
      blockedSinceNs = nowNs;
      return Optional.empty();
    }
    boolean busy = late.stream().map(members::get).allMatch(m -> m != null && m.hasAsked);
    int timeoutMs = waiter.orElseThrow().request.group().timeoutMs();
    Duration limit =
        timeoutMs > 0
            ? Duration.ofMillis(timeoutMs)
            : context
                .settings()
                .stallTimeout()
                .multipliedBy(busy ? STALL_TIMEOUTS_FOR_A_BUSY_RANK : 1);
    if (nowNs - blockedSinceNs < limit.toNanos()) {
      return Optional.empty();
    }
    return Optional.of(
        failure(
            late,
            "did not %s within %s. Every rank must have the same recipe, and make the same passes. To read on one rank alone,"
                    .formatted(started ? "read" : "attach", Units.seconds(limit))
                + " pass distributed=False; if it is only slow, raise the timeout"));
  }

  private List<Integer> ranksHoldingUp(GroupMember waiter) {
    return members.values().stream()
        .filter(m -> waiter.turn == GroupMember.Turn.DONE ? m.turn != waiter.turn : m.hasUntaken())
        .map(m -> m.request.group().rank())
        .toList();
  }

  private List<Integer> ranksNotLooking() {
    return IntStream.range(0, size)
        .boxed()
        .filter(rank -> !members.containsKey(rank) || members.get(rank).look.isEmpty())
        .toList();
  }

  private List<Integer> absentRanks() {
    return IntStream.range(0, size).boxed().filter(rank -> !members.containsKey(rank)).toList();
  }

  Frame.Closed whoLeft() {
    return failure(absentRanks(), "closed or died before the others. See its own output");
  }

  Frame.Closed failure(List<Integer> ranks, String what) {
    return new Frame.Closed(
        true,
        "on stream \"%s\", %s %s of a group of %d %s"
            .formatted(
                context.stream(),
                ranks.size() == 1 ? "rank" : "ranks",
                ranks.stream().map(String::valueOf).collect(Collectors.joining(", ")),
                size,
                what));
  }
}
