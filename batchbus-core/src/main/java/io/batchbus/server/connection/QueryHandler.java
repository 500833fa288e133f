package io.batchbus.server.connection;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.protocol.Selection;
import io.batchbus.source.IndexedSource;
import io.batchbus.spec.SpecMatcher;
import java.io.ByteArrayOutputStream;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Answers those who ask what a stream serves. A comparison may read storage, so each has a thread
 * of its own, and its caller gets heartbeats meanwhile.
 */
public final class QueryHandler {
  private static final int MAX_SPEC_BYTES = 1 << 30;
  private static final int LABELS_PER_FRAME = 1 << 16;
  private static final int NAME_CHARACTERS_PER_FRAME = 1 << 16;
  private static final SpecMatcher.Match NO_SPEC =
      new SpecMatcher.Match(
          List.of(new Frame.Difference("source", "a producer", "files")), false, "");

  private final Optional<IndexedSource> labelled;

  /** Boxes have classes, although their sample has no label. */
  private final Optional<IndexedSource> named;

  private final Optional<SpecMatcher> matcher;
  private final Runnable wakeServer;
  private final Map<Session, ByteArrayOutputStream> specs = new HashMap<>();
  private final Map<Session, CompletableFuture<SpecMatcher.Match>> pending = new HashMap<>();

  private final Map<Session, Measurement> measurements = new HashMap<>();

  public QueryHandler(
      Optional<IndexedSource> source, Optional<SpecMatcher> matcher, Runnable wakeServer) {
    labelled = source.filter(IndexedSource::hasLabels);
    named = source;
    this.matcher = matcher;
    this.wakeServer = wakeServer;
  }

  public void compare(Session session, Frame.Compare part) {
    admit(session);
    ByteArrayOutputStream spec = specs.computeIfAbsent(session, _ -> new ByteArrayOutputStream());
    if (spec.size() > MAX_SPEC_BYTES) {
      throw new ProtocolException("its spec is over 1 GiB");
    }
    spec.writeBytes(MemorySegment.ofBuffer(part.spec()).toArray(JAVA_BYTE));
    if (part.last()) {
      specs.remove(session);
      CompletableFuture<SpecMatcher.Match> match =
          CompletableFuture.supplyAsync(
              () -> matcher.map(own -> own.match(spec.toByteArray(), part.adds())).orElse(NO_SPEC),
              task -> Thread.ofPlatform().name("batchbus-compare").daemon().start(task));
      pending.put(session, match);
      var _ = match.whenComplete((_, _) -> wakeServer.run());
    }
  }

  /** Hands over the comparisons that are ready, to be answered. */
  public void poll(BiConsumer<Session, SpecMatcher.Match> answer) {
    for (Session session : pending.isEmpty() ? List.<Session>of() : List.copyOf(pending.keySet())) {
      CompletableFuture<SpecMatcher.Match> match = Objects.requireNonNull(pending.get(session));
      if (match.isDone()) {
        pending.remove(session);
        if (match.isCompletedExceptionally()) {
          String cause = "the server cannot compare its stream: " + match.exceptionNow();
          session.connection.queue(new Frame.Closed(true, cause));
        } else {
          answer.accept(session, match.resultNow());
        }
      }
    }
  }

  public void sendHeartbeats() {
    Stream.concat(pending.keySet().stream(), measurements.keySet().stream())
        .forEach(session -> session.send(new Frame.Heartbeat()));
  }

  /**
   * Tells a caller the size of its selection's epochs, or why the function refuses it. That waits
   * for the look for new samples with that number.
   */
  public void measure(Session session, long rescan, Function<Selection, Frame.EpochSize> sizes) {
    admit(session);
    Selection selection = Selection.of(session.payload.take());
    measurements.put(session, new Measurement(rescan, () -> sizes.apply(selection)));
  }

  public void answerMeasurements(long endedRescan) {
    measurements.entrySet().removeIf(each -> each.getValue().answer(each.getKey(), endedRescan));
  }

  private record Measurement(long rescan, Supplier<Frame.EpochSize> size) {
    boolean answer(Session session, long endedRescan) {
      if (endedRescan < rescan) {
        return false;
      }
      try {
        session.send(new Frame.Measured(size.get(), ""));
      } catch (ProtocolException e) {
        session.send(
            new Frame.Measured(new Frame.EpochSize(0, 0, 0, 0), String.valueOf(e.getMessage())));
      }
      return true;
    }
  }

  public void listLabels(Session session, Frame.ListLabels from, String identity) {
    admit(session);
    boolean isMultiHot = labelled.filter(IndexedSource::isMultiHot).isPresent();
    ByteBuffer labels =
        labelled
            .map(source -> labelsFrom(from.firstSample(), source))
            .orElse(ByteBuffer.allocate(0));
    List<String> all = named.map(IndexedSource::classes).orElse(List.of());
    List<String> names = new ArrayList<>();
    int characters = 0;
    for (int at = from.firstClass();
        at < all.size() && characters < NAME_CHARACTERS_PER_FRAME;
        at++) {
      names.add(all.get(at));
      characters += all.get(at).length() + 1;
    }
    session.connection.queue(
        isMultiHot
            ? new Frame.LabelSets(identity, names, labels)
            : new Frame.Labels(identity, names, labels));
  }

  private static ByteBuffer labelsFrom(long first, IndexedSource source) {
    IntStream.Builder numbers = IntStream.builder();
    int count = 0;
    for (long sample = first; sample < source.size() && count < LABELS_PER_FRAME; sample++) {
      int[] labels = source.labels(sample);
      if (source.isMultiHot()) {
        numbers.add(labels.length);
        count++;
      }
      IntStream.of(labels).forEach(numbers);
      count += labels.length;
    }
    ByteBuffer bytes = ByteBuffer.allocate(count * Integer.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    numbers.build().forEach(bytes::putInt);
    return bytes.flip();
  }

  private void admit(Session session) {
    boolean isFree =
        session.stage == Session.Stage.GREETED || session.stage == Session.Stage.QUERYING;
    if (!isFree || pending.containsKey(session) || measurements.containsKey(session)) {
      throw new ProtocolException("it asks about the stream out of turn");
    }
    session.stage = Session.Stage.QUERYING;
  }

  public void forget(Session session) {
    specs.remove(session);
    pending.remove(session);
    measurements.remove(session);
  }
}
