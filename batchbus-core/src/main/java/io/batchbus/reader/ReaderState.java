package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Selection;
import io.batchbus.text.Printable;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Where a reader is in its epochs. It outlasts a connection, and a checkpoint is a copy of it. */
final class ReaderState {
  private static final System.Logger LOG = System.getLogger("io.batchbus");

  /** A state is written in the first format that can hold it. */
  private static final int PLAIN_FORMAT = 1;

  private static final int FORMAT = 2;

  /** The identity of the source whose samples it counts. */
  String source = "";

  /** How many epochs are complete, and how many batches of this one have been handed over. */
  long epoch;

  long batches;

  /** Whether the next pass goes on with this epoch. */
  boolean resumes;

  /** The passes of earlier epochs come before this one. */
  private long firstPass;

  /** All passes so far come before this one. */
  private long nextPass;

  /** All that another server gave come before this one. */
  private long nextForeignPass;

  /** What the job has set for this epoch, and for the next. Without any, the reader's own holds. */
  Optional<Selection> selection = Optional.empty();

  Optional<Selection> nextSelection = Optional.empty();
  Optional<TriggerLog> triggers = Optional.empty();

  private BitSet had = new BitSet();

  /** Whether {@code had} is the marks of a drawn epoch, which the next epoch goes on from. */
  private boolean hasMarks;

  /** Returns whether the next pass is the rest of an epoch. */
  boolean isInAnEpoch() {
    return resumes && (hasMarks ? batches > 0 : !had.isEmpty());
  }

  /**
   * Returns the request for the next pass, whose payload is {@link #had()}. In a fixed order, it
   * names the very pass that the epoch gets, on every node.
   */
  Frame.Begin begin(int number, boolean isFixed) {
    boolean goesOn = isInAnEpoch();
    if (!resumes) {
      forgetEpoch();
    }
    if (!goesOn && nextSelection.isPresent()) {
      if (!nextSelection.equals(selection)) {
        forgetMarks();
      }
      selection = nextSelection;
      nextSelection = Optional.empty();
    }
    long leastPass = resumes || isFixed ? firstPass : nextForeignPass;
    resumes = false;
    return new Frame.Begin(number, leastPass, hasMarks, goesOn);
  }

  byte[] had() {
    return had.toByteArray();
  }

  /**
   * Takes what the server has sent as an epoch begins: its marks, or nothing if it is not drawn.
   */
  void takeMarks(byte[] marks) {
    if (marks.length > 0) {
      had = BitSet.valueOf(marks);
      hasMarks = true;
    } else if (hasMarks) {
      forgetMarks();
    }
  }

  private void forgetMarks() {
    had = new BitSet();
    hasMarks = false;
  }

  void abandonEpoch() {
    resumes = false;
    forgetEpoch();
  }

  void sawPass(long number) {
    nextPass = Math.max(nextPass, number + 1);
  }

  void mark(List<Integer> samples) {
    samples.forEach(had::set);
  }

  void completeEpoch() {
    epoch++;
    forgetEpoch();
  }

  void loseServer() {
    resumes = true;
    nextForeignPass = nextPass;
  }

  private void forgetEpoch() {
    batches = 0;
    firstPass = nextPass;
    had = hasMarks ? had : new BitSet();
  }

  String state() {
    StringBuilder more = new StringBuilder(hasMarks ? ", \"marks\": 1" : "");
    selection.ifPresent(
        own -> more.append(", \"selection\": \"%s\"".formatted(StateText.pack(own.toBytes()))));
    nextSelection.ifPresent(
        own ->
            more.append(", \"next_selection\": \"%s\"".formatted(StateText.pack(own.toBytes()))));
    triggers.ifPresent(log -> more.append(", ").append(log.toJson()));
    return """
    {"format": %d, "source": "%s", "epoch": %d, "batches": %d, "first_pass": %d, \
    "next_pass": %d, "had": "%s"%s}"""
        .formatted(
            more.isEmpty() ? PLAIN_FORMAT : FORMAT,
            source,
            epoch,
            batches,
            firstPass,
            nextPass,
            StateText.pack(had()),
            more);
  }

  /** Returns the place that a state names. */
  static ReaderState of(String state, EpochInfo epochInfo) {
    StateText text = new StateText(state);
    long format = text.number("format");
    if (format < PLAIN_FORMAT || format > FORMAT) {
      throw new BatchbusException(
          "the state has format %d, and this release reads up to %d. Upgrade Batchbus"
              .formatted(format, FORMAT));
    }
    ReaderState place = new ReaderState();
    place.source = inFull(text.text("source"), epochInfo.identity());
    place.epoch = text.number("epoch");
    place.batches = text.number("batches");
    place.firstPass = text.number("first_pass");
    place.nextPass = text.number("next_pass");
    place.had = BitSet.valueOf(text.unpack("had"));
    place.hasMarks = text.has("marks");
    place.selection =
        Optional.of("selection").filter(text::has).map(text::unpack).map(Selection::of);
    place.nextSelection =
        Optional.of("next_selection").filter(text::has).map(text::unpack).map(Selection::of);
    place.triggers = TriggerLog.of(text);
    place.loseServer();
    boolean isSameData = dataOf(place.source).equals(dataOf(epochInfo.identity()));
    if (isSameData && !place.source.equals(epochInfo.identity()) && place.isInAnEpoch()) {
      throw new BatchbusException(
          "in the middle of an epoch, a job on several nodes resumes only on several, with the same seed, and under bucket_by with as many ranks and the same batch size. A job on one node resumes only on one. Use a state from an epoch's end");
    }
    if (!isSameData) {
      throw new BatchbusException(
          ("the state is of a source with \"%s\", and this stream has \"%s\", so its samples have"
                  + " other numbers or labels. Serve the same data, or start a new epoch without the state")
              .formatted(Printable.of(place.source), epochInfo.identity()));
    }
    place.source = epochInfo.identity();
    place.resumes = !epochInfo.sequential();
    if (epochInfo.sequential() && place.batches > 0) {
      LOG.log(
          System.Logger.Level.WARNING,
          "a sequential source cannot resume in the middle of an epoch: the next pass is a whole one");
    }
    return place;
  }

  /** Completes a stored state's source, which may lack the checksum of the labels. */
  private static String inFull(String stored, String identity) {
    Matcher both = Pattern.compile("(\\d+ samples #[0-9a-f]{8})/[0-9a-f]{8}").matcher(identity);
    return both.lookingAt()
        ? stored.replaceFirst("^" + both.group(1) + "(?!/)", both.group())
        : stored;
  }

  private static String dataOf(String identity) {
    return identity.replaceFirst(", in the fixed order.*", "");
  }
}
