package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.StreamClosedException;
import io.batchbus.StreamFailedException;
import io.batchbus.StreamNotFoundException;
import io.batchbus.batch.Node;
import io.batchbus.os.linux.UnixSocket;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Selection;
import io.batchbus.protocol.ServerLink;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.protocol.StreamInfo;
import io.batchbus.source.RowSchema;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Units;
import java.lang.foreign.Arena;
import java.time.Duration;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** One connection of a reader, with its pool and its leases. A new server needs a new one. */
final class Attachment {
  private static final Duration RETRY = Duration.ofMillis(20);
  private static final Duration RETURN_PATIENCE = Duration.ofSeconds(10);
  private static final int MAX_ATTEMPTS = 4;

  final String stream;
  final ServerLink link;
  final EpochInfo epochInfo;
  final RowCursor cursor;
  final BatchSlicer slicer;
  final Leases leases;
  final List<String> masks;
  private final ReaderOptions options;
  private final FieldSelection selection;
  private final MappedPool pool;
  final StreamInfo info;
  private final List<String> channelsLast;
  private final Padding padValues;

  private Attachment(String stream, ReaderOptions options, ServerLink link) {
    this.stream = stream;
    this.options = options;
    this.link = link;
    Frame.Welcome welcome = link.answer(Frame.Welcome.class);
    epochInfo = welcome.epochInfo();
    info = welcome.info();
    padValues = options.padding().forFields(welcome.layout().fields());
    channelsLast = welcome.fieldsIn(RowSchema.Role.INPUT_CHANNELS_LAST);
    masks = welcome.fieldsIn(RowSchema.Role.MASK);
    if (info.device() == StreamInfo.Device.WRITTEN_ON_GPU) {
      askForHostCopies();
    }
    boolean whole = options.takesWholeBatches(stream, epochInfo);
    selection =
        new FieldSelection(stream, options.fields(), welcome.fieldsIn(RowSchema.Role.ON_REQUEST));
    pool = new MappedPool(link.takeDescriptor(), welcome);
    leases = Leases.start(link, ReaderActivity.register(stream, epochInfo), pool::close);
    try {
      cursor = new RowCursor(link, leases, pool, welcome, selection, whole, options.selection());
    } catch (RuntimeException e) {
      leases.detach();
      throw e;
    }
    slicer = new BatchSlicer(cursor, leases, epochInfo, options.rules(epochInfo, whole));
  }

  /** A producer on a GPU leaves its tensors there, until somebody needs them. */
  private void askForHostCopies() {
    StreamDirectory directory = StreamDirectory.ofUser();
    UnixSocket socket =
        directory
            .connect(stream)
            .orElseThrow(() -> directory.notFound(stream, "It has just ended"));
    try (ServerLink line =
        new ServerLink(stream, socket, options.silence(), new Frame.Import("", false))) {
      line.answer(Frame.Imported.class);
    }
  }

  /**
   * Asks what a selection's epochs would be. It has a connection of its own, so a pass may be under
   * way.
   */
  Frame.EpochSize measure(Selection chosen) {
    StreamDirectory directory = StreamDirectory.ofUser();
    long deadlineNs = System.nanoTime() + options.timeout().orElse(RETURN_PATIENCE).toNanos();
    for (String name = stream; ; name = options.locator().map(StreamLocator::locate).orElse(name)) {
      Optional<UnixSocket> socket = directory.connect(name);
      try (ServerLink line =
          new ServerLink(
              name,
              socket.orElseThrow(() -> directory.notFound(stream, "It has ended")),
              options.silence())) {
        line.send(chosen.toBytes(), new Frame.Measure(options.mixing()));
        Frame.Measured answer = line.answer(Frame.Measured.class);
        if (!answer.refusal().isEmpty()) {
          throw new BatchbusException(answer.refusal());
        }
        return answer.size();
      } catch (StreamNotFoundException | StreamFailedException e) {
        if (System.nanoTime() - deadlineNs > 0) { // Until then, a dead server may return.
          throw e;
        }
        LockSupport.parkNanos(RETRY.toNanos());
      }
    }
  }

  /** Waits for the stream to appear, for that long and while the caller still wants it. */
  static Attachment open(
      ReaderOptions options, int completedEpochs, Duration patience, BooleanSupplier isWanted) {
    if (options.locator().isEmpty()) {
      return open(options.stream(), options, completedEpochs, patience, isWanted);
    }
    for (int attempt = 1; ; attempt++) {
      String stream = options.locator().get().locate();
      try {
        return open(stream, options, completedEpochs, Duration.ZERO, isWanted);
      } catch (StreamNotFoundException | StreamClosedException | StreamFailedException e) {
        // It may have ended just after it was found.
        if (attempt == MAX_ATTEMPTS || !isWanted.getAsBoolean()) {
          throw e;
        }
      }
    }
  }

  private static Attachment open(
      String stream,
      ReaderOptions options,
      int completedEpochs,
      Duration patience,
      BooleanSupplier isWanted) {
    StreamDirectory directory = StreamDirectory.ofUser();
    Optional<UnixSocket> socket = directory.connect(stream);
    for (long startNs = System.nanoTime(); socket.isEmpty(); socket = directory.connect(stream)) {
      if (Duration.ofNanos(System.nanoTime() - startNs).compareTo(patience) >= 0
          || Thread.currentThread().isInterrupted()
          || !isWanted.getAsBoolean()) {
        throw directory.notFound(stream, "Start one with: batchbus serve DIR --name " + stream);
      }
      LockSupport.parkNanos(RETRY.toNanos());
    }
    ServerLink link = new ServerLink(stream, socket.get(), options.silence());
    try {
      options
          .locator()
          .ifPresent(own -> own.firstPass().ifPresent(pass -> link.send(new Frame.Seed(pass, ""))));
      link.send(options.selection().toBytes(), options.request(completedEpochs));
      return new Attachment(stream, options, link);
    } catch (RuntimeException e) {
      link.close();
      throw e;
    }
  }

  /** Waits for another server to take the place of one that has died. */
  static Attachment reopen(
      ReaderOptions options,
      int completedEpochs,
      StreamFailedException cause,
      BooleanSupplier isWanted) {
    Duration patience = options.timeout().orElse(RETURN_PATIENCE);
    long startNs = System.nanoTime();
    do {
      try {
        return open(options, completedEpochs, Duration.ZERO, isWanted);
      } catch (StreamNotFoundException | StreamFailedException e) {
        LockSupport.parkNanos(RETRY.toNanos()); // A dying server may still have taken the call.
      }
    } while (Duration.ofNanos(System.nanoTime() - startNs).compareTo(patience) < 0
        && !Thread.currentThread().isInterrupted()
        && isWanted.getAsBoolean());
    throw new StreamFailedException(
        "%s (it did not return within %s)".formatted(cause.getMessage(), Units.seconds(patience)));
  }

  /** Makes a batch of the slices, and releases them. */
  @SuppressWarnings("MustBeClosedChecker") // The batch takes the arena over.
  SharedBatch assemble(BatchSlicer.BatchSlices sliced, ReaderState place) {
    Arena arena = Arena.ofShared();
    try {
      Node content =
          new BatchAssembly(arena, pool.views(leases), cursor.whole, padValues)
              .join(sliced.slices());
      if (options.mixer().isOn()) {
        SampleRandom random = new SampleRandom(info.mixSeed(), place.epoch, place.batches);
        content =
            options.mixer().mix(content, info.schema().classCount(), channelsLast, random, arena);
      }
      BitSet padding = new BitSet();
      int rows = 0;
      for (RowSlice slice : sliced.slices()) {
        int count = cursor.whole ? slice.batchRows() : slice.rows();
        padding.set(rows, rows + count, slice.isPadding());
        rows += count;
      }
      return new SharedBatch(rows, selection.markPadding(content, rows, padding, arena), arena);
    } catch (RuntimeException e) {
      arena.close();
      throw e;
    } finally {
      leases.release(sliced.slices());
    }
  }
}
