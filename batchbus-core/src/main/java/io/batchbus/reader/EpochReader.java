package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.StreamFailedException;
import io.batchbus.StreamNotFoundException;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Selection;
import io.batchbus.protocol.StreamControl;
import io.batchbus.protocol.StreamDirectory;
import java.time.Duration;
import java.util.BitSet;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/** Runs the epochs of a {@link BatchReader}, keeps its place, and reconnects if the server dies. */
final class EpochReader {
  private static final Duration START_UP_GRACE = Duration.ofSeconds(3);

  private static final int MAX_LOSSES_IN_A_ROW = 3;

  private final ReaderOptions options;
  private volatile Attachment attachment;
  private volatile boolean closing;
  private ReaderState readerState = new ReaderState();
  private int completedEpochs;
  private @Nullable Epoch current;
  private boolean closed;

  EpochReader(ReaderOptions options) {
    this.options = options;
    attachment = Attachment.open(options, 0, options.timeout().orElse(START_UP_GRACE), () -> true);
    readerState.source = attachment.epochInfo.identity();
  }

  OptionalLong sampleCount() {
    RowCursor cursor = attachment.cursor;
    return cursor.samples().stream().map(all -> all - cursor.skipped()).findAny();
  }

  List<String> maskFields() {
    return attachment.masks;
  }

  OptionalLong batchCount() {
    return attachment.slicer.batchCount();
  }

  Iterator<SharedBatch> iterator() {
    return new Epoch();
  }

  StreamStats stats() {
    try {
      return statsOf(attachment.stream);
    } catch (StreamNotFoundException | StreamFailedException e) {
      // The job that hosted the stream may have ended. The next read would start it again too.
      return statsOf(options.locator().filter(_ -> !closing).orElseThrow(() -> e).locate());
    }
  }

  private StreamStats statsOf(String stream) {
    return StreamStats.of(
        stream, new StreamControl(StreamDirectory.ofUser(), options.silence()).describe(stream));
  }

  /** Returns its place after the batches that it has handed over, as JSON that Python reads too. */
  synchronized String state() {
    return readerState.state();
  }

  synchronized void restore(String state) {
    ReaderState place = ReaderState.of(state, attachment.epochInfo);
    endEpoch();
    if (place.selection.isEmpty() && place.nextSelection.isEmpty()) {
      place.nextSelection = readerState.nextSelection;
    }
    boolean hadSelection = readerState.selection.isPresent();
    readerState = place;
    measure(hadSelection);
  }

  /** Tells the cursor the size of the epochs that the job has selected. */
  private void measure(boolean mayHaveOtherSize) {
    if (mayHaveOtherSize || readerState.selection.isPresent()) {
      attachment.cursor.expect(
          attachment.measure(readerState.selection.orElse(options.selection())), false);
    }
    readerState.nextSelection.ifPresent(
        next -> attachment.cursor.expect(attachment.measure(next), readerState.isInAnEpoch()));
  }

  /** Changes what the epochs hold, from the next on. */
  synchronized void select(UnaryOperator<Selection> change) {
    requireOpen();
    Selection next =
        change.apply(
            readerState.nextSelection.or(() -> readerState.selection).orElse(options.selection()));
    attachment.cursor.expect(
        attachment.measure(next), attachment.cursor.isReading() || readerState.isInAnEpoch());
    readerState.nextSelection = Optional.of(next);
  }

  List<String> sources() {
    return attachment.info.sources();
  }

  synchronized ReaderState place() {
    return readerState;
  }

  synchronized TriggerLog triggerLog() {
    if (!attachment.epochInfo.grows()) {
      throw new BatchbusException("triggers need a source that grows. Serve it with --rescan");
    }
    return readerState.triggers.orElseGet(
        () -> new TriggerLog(List.of(), System.currentTimeMillis(), 0, new BitSet(), false));
  }

  synchronized void log(TriggerLog log) {
    readerState.triggers = Optional.of(log);
  }

  /** Makes the log's latest training set that of the next passes. */
  synchronized void fire(TriggerLog log) {
    readerState.abandonEpoch();
    select(_ -> new Selection(log.samples(), List.of(), Selection.ALL.weights()));
    log(log);
  }

  synchronized Frame.Looked look(int triggerEnd) {
    return ask(new Frame.Look(triggerEnd), Frame.Looked.class);
  }

  synchronized BitSet pick(Frame.Pick request) {
    String refusal = ask(request, Frame.Picked.class).refusal();
    if (!refusal.isEmpty()) {
      throw new BatchbusException(refusal);
    }
    return BitSet.valueOf(attachment.cursor.takePayload());
  }

  private <T extends Frame.Reply> T ask(Frame.FromConsumer request, Class<T> answer) {
    requireOpen();
    endEpoch();
    for (int losses = 0; ; losses++) {
      try {
        return attachment.cursor.ask(request, answer);
      } catch (StreamFailedException e) {
        boolean resumes = readerState.resumes;
        reconnect(e, losses);
        readerState.resumes = resumes;
      }
    }
  }

  private void requireOpen() {
    if (closed) {
      throw new IllegalStateException("the reader is closed. Open another");
    }
  }

  void close() {
    closing = true;
    attachment.link.stopWaiting();
    synchronized (this) {
      if (!closed) {
        closed = true;
        endEpoch();
        attachment.leases.detach();
      }
    }
  }

  private void endEpoch() {
    if (current != null) {
      boolean completed = !current.discardUpcoming() && !current.finished && hadEveryBatch(current);
      attachment.slicer.end(completed);
      if (completed) {
        completeEpoch();
      }
      current = null;
    }
  }

  private void completeEpoch() {
    completedEpochs++;
    readerState.completeEpoch();
  }

  /** A loop may take the last batch, and never ask for the end. */
  private boolean hadEveryBatch(Epoch epoch) {
    OptionalLong count = batchCount();
    return count.isPresent()
        ? epoch.batches >= count.getAsLong()
        : attachment.cursor.isAtItsEnd() && attachment.slicer.isSpent();
  }

  /** Puts the next batch, if there is one, into the epoch. */
  private void read(Epoch epoch) {
    requireOpen();
    if (!epoch.started) {
      endEpoch();
      current = epoch;
    } else if (!epoch.equals(current)) {
      throw new IllegalStateException(
          "this pass was ended by an error or a later pass. Use one reader for each loop");
    }
    try {
      readSurviving(epoch);
    } catch (RuntimeException e) {
      attachment.slicer.end(false); // Rows were lost with the batch, so this epoch cannot go on.
      current = null;
      throw e;
    }
  }

  private void readSurviving(Epoch epoch) {
    BatchSlicer first = attachment.slicer;
    for (int losses = 0; ; losses++) {
      try {
        BatchSlicer slicer = attachment.slicer;
        if (!epoch.started || losses > 0) {
          epoch.started = true;
          slicer.begin(readerState);
          slicer.continueFrom(first, epoch.batches);
        }
        epoch.take(slicer.next());
        if (slicer.isSpent()) {
          slicer.end(true);
          epoch.finish();
        }
        attachment.leases.report();
        return;
      } catch (StreamFailedException e) {
        reconnect(e, losses);
      }
    }
  }

  /** Throws the cause unless another server can go on. */
  private void reconnect(StreamFailedException cause, int earlierLosses) {
    if (!attachment.link.isLost()
        || attachment.epochInfo.sequential()
        || earlierLosses == MAX_LOSSES_IN_A_ROW) {
      throw cause;
    }
    Attachment next = Attachment.reopen(options, completedEpochs, cause, () -> !closing);
    if (!next.epochInfo.identity().equals(readerState.source)) {
      next.leases.detach();
      throw new BatchbusException(
          "stream \"%s\" had %s, and has come back with %s, so its samples have other numbers. Open a new reader"
              .formatted(next.stream, readerState.source, next.epochInfo.identity()));
    }
    attachment.slicer.end(false);
    attachment.leases.detach();
    attachment = next;
    readerState.loseServer();
    if (closing) {
      next.link.stopWaiting();
    }
    measure(false);
  }

  private final class Epoch implements Iterator<SharedBatch> {
    private @Nullable SharedBatch upcoming;
    private List<Integer> upcomingSamples = List.of();
    private boolean started;
    private boolean finished;
    private long batches;

    @Override
    public boolean hasNext() {
      synchronized (EpochReader.this) {
        if (upcoming == null && !finished) {
          read(this);
        }
        return upcoming != null;
      }
    }

    @Override
    public SharedBatch next() {
      synchronized (EpochReader.this) {
        if (!hasNext()) {
          throw new NoSuchElementException("the epoch is over");
        }
        SharedBatch batch = Objects.requireNonNull(upcoming);
        upcoming = null;
        batches++;
        readerState.batches++;
        readerState.mark(upcomingSamples);
        if (finished) {
          completeEpoch();
        }
        return batch;
      }
    }

    void take(BatchSlicer.@Nullable BatchSlices sliced) {
      if (sliced != null) {
        upcoming = attachment.assemble(sliced, readerState);
        upcomingSamples = sliced.samples();
      }
    }

    /** In the reader's state, the epoch is complete only when the loop has its last batch. */
    void finish() {
      finished = true;
      if (upcoming == null) {
        completeEpoch();
      }
    }

    /** Returns whether there was a batch that the loop has not had. */
    boolean discardUpcoming() {
      if (upcoming == null) {
        return false;
      }
      upcoming.close();
      upcoming = null;
      finished = false;
      return true;
    }
  }
}
