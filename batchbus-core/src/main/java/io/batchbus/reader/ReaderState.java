package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.text.Printable;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Base64;
import java.util.BitSet;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.zip.DeflaterInputStream;
import java.util.zip.InflaterInputStream;

/** Where a reader is in its epochs. It outlasts a connection, and a checkpoint is a copy of it. */
final class ReaderState {
  private static final System.Logger LOG = System.getLogger("io.batchbus");
  private static final int FORMAT = 1;
  private static final int MAX_BITMAP_BYTES = 1 << 28;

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

  private BitSet had = new BitSet();

  /** The samples to leave out of a pass, and the first pass that is surely new. */
  record Start(BitSet had, long leastPass) {}

  /** In a fixed order, that pass is the very one that the epoch gets, on every node. */
  Start begin(boolean isFixed) {
    if (resumes) {
      resumes = false;
      return new Start(had, firstPass);
    }
    forgetEpoch();
    return new Start(had, isFixed ? firstPass : nextForeignPass);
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
    had = new BitSet();
  }

  String state() {
    try (InputStream packed =
        new DeflaterInputStream(new ByteArrayInputStream(had.toByteArray()))) {
      return """
          {"format": %d, "source": "%s", "epoch": %d, "batches": %d, "first_pass": %d, \
          "next_pass": %d, "had": "%s"}"""
          .formatted(
              FORMAT,
              source,
              epoch,
              batches,
              firstPass,
              nextPass,
              Base64.getEncoder().encodeToString(packed.readAllBytes()));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Returns the place that a state names. */
  static ReaderState of(String state, EpochInfo epochInfo) {
    if (number(state, "format") != FORMAT) {
      throw new BatchbusException(
          "the state has format %d, and this release reads %d. Upgrade Batchbus"
              .formatted(number(state, "format"), FORMAT));
    }
    ReaderState place = new ReaderState();
    place.source =
        inFull(value(state, "source", "\"([^\"]*+)\"").replace("\\/", "/"), epochInfo.identity());
    place.epoch = number(state, "epoch");
    place.batches = number(state, "batches");
    place.firstPass = number(state, "first_pass");
    place.nextPass = number(state, "next_pass");
    place.had = bitmap(value(state, "had", "\"([^\"]*+)\"").replace("\\/", "/"));
    boolean isSameData = dataOf(place.source).equals(dataOf(epochInfo.identity()));
    if (isSameData && !place.source.equals(epochInfo.identity()) && !place.had.isEmpty()) {
      throw new BatchbusException(
          "in the middle of an epoch, a job on several nodes resumes only on several, with the same seed, and a job on one only on one. Use a state from an epoch's end");
    }
    if (!isSameData) {
      throw new BatchbusException(
          ("the state is of a source with \"%s\", and this stream has \"%s\", so its samples have"
                  + " other numbers or labels. Serve the same data, or start a new epoch without the state")
              .formatted(Printable.of(place.source), epochInfo.identity()));
    }
    place.source = epochInfo.identity();
    place.loseServer();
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

  private static BitSet bitmap(String text) {
    try (InputStream bits =
        new InflaterInputStream(new ByteArrayInputStream(Base64.getDecoder().decode(text)))) {
      return BitSet.valueOf(bits.readNBytes(MAX_BITMAP_BYTES));
    } catch (IOException | IllegalArgumentException e) {
      throw new BatchbusException(damaged(), e);
    }
  }

  private static long number(String state, String key) {
    return Long.parseLong(value(state, key, "(\\d{1,14})\\s*[,}]"));
  }

  /** The state is one flat JSON object, which is not worth a dependency of the core. */
  private static String value(String state, String key, String pattern) {
    Matcher found = Pattern.compile("\"" + key + "\"\\s*:\\s*" + pattern).matcher(state);
    if (!found.find()) {
      throw new BatchbusException(damaged());
    }
    return found.group(1);
  }

  private static String damaged() {
    return "this is not a whole state from state(). Use another checkpoint";
  }
}
