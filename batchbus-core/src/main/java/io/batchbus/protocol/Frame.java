package io.batchbus.protocol;

import io.batchbus.Keep;
import io.batchbus.source.RowSchema;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.OptionalLong;
import java.util.stream.IntStream;

/** One message on a stream's socket. {@code docs/protocol.md} gives the bytes and the rules. */
public sealed interface Frame {
  int VERSION = 3;

  /** A frame from a client. */
  sealed interface Request extends Frame {}

  /** A request from a client that has attached. */
  sealed interface FromConsumer extends Request {}

  /** A request from a process that runs the user's loader. */
  sealed interface FromProducer extends Request {}

  /** A frame from the server. */
  sealed interface Reply extends Frame {}

  /** Opens every connection. */
  record Hello(int version) implements Request {}

  /** The next bytes of a {@link Payload}. */
  record Part(ByteBuffer bytes) implements Request, Reply {}

  /**
   * Makes this connection a consumer of the {@link Selection} in its payload.
   *
   * @param batchSize 0 for that of the producer
   * @param epochs those that it completed before it lost its server
   */
  record Attach(
      int batchSize,
      boolean joinsNow,
      String client,
      Group group,
      Slicing slicing,
      Mixing mixing,
      int epochs)
      implements Request {}

  /**
   * How the sources of a mixture make an epoch.
   *
   * @param shares one for each source; none leaves them to the stream
   * @param epochLength 0 leaves it to the stream
   */
  record Mixing(List<Double> shares, int epochLength) {
    public static final Mixing NONE = new Mixing(List.of(), 0);
  }

  /** From the consumer's next {@link Begin} on, the payload is its {@link Selection}. */
  record Select() implements FromConsumer {}

  /** Asks what the {@link Selection} in its payload would give. */
  record Measure(Mixing mixing) implements Request {}

  /** Answers {@link Measure}. The size means nothing if there is a refusal. */
  record Measured(EpochSize size, String refusal) implements Reply {}

  /**
   * The size of a whole epoch.
   *
   * @param samples those on this node, bad ones too
   * @param jobSamples those on all nodes
   * @param skipped by how many bad samples it is short
   * @param sourceSamples all that the source has
   */
  record EpochSize(long samples, long jobSamples, long skipped, long sourceSamples) {}

  /**
   * Ends any epoch, and once all ranks have sent it, looks for new samples.
   *
   * @param triggerEnd 0, or the number of samples at which this rank would have a trigger fire
   */
  record Look(int triggerEnd) implements FromConsumer {}

  /**
   * Answers {@link Look}, with rank 0's trigger. If there is one, the server has not looked.
   *
   * @param unordered how many of the first samples came at once, so that no trigger may divide them
   */
  record Looked(int sourceSamples, int unordered, int triggerEnd) implements Reply {}

  /**
   * Asks for a trigger's training set, of the subset that the consumer attached with.
   *
   * @param bounds the first sample of each trigger in the window, and then the end of the last
   * @param limit 0 for none
   */
  record Pick(List<Integer> bounds, int limit, Keep keep, long seed) implements FromConsumer {}

  /** Answers {@link Pick}. Unless it refuses, its payload has a bit for each sample. */
  record Picked(String refusal) implements Reply {}

  /**
   * Before {@link Attach}: the pass at which the stream starts again if nobody else is attached.
   *
   * @param origin the seed that it comes from, in the user's words; empty if it is by chance
   */
  record Seed(long firstPass, String origin) implements Request {}

  /**
   * A consumer's place in a data-parallel job. Alone, it is rank 0 of 1.
   *
   * @param timeoutMs how long it waits for another rank; 0 leaves that to the server
   */
  record Group(String name, int rank, int size, int timeoutMs) {}

  /**
   * How a consumer cuts its batches. All ranks of a group must agree on it.
   *
   * @param reorderSeed 0 keeps the order
   */
  record Slicing(int offset, long reorderSeed, boolean dropsLast) {}

  /**
   * Starts an epoch. Its payload has a bit for each sample that the consumer has had of that. The
   * consumer counts its epochs, and the offers repeat the number.
   *
   * @param leastPass earlier passes may hold augmentations that it got from another server
   * @param hasMarks whether the payload is the marks of a drawn epoch instead
   * @param resumes whether the consumer has had any of this epoch. If not, marks are of the one
   *     before
   */
  record Begin(int epoch, long leastPass, boolean hasMarks, boolean resumes)
      implements FromConsumer {}

  /**
   * Counts the offers taken and the time waited on this connection, and ends leases. Also the
   * client's heartbeat.
   */
  record Progress(long taken, long waitedNs, boolean busyElsewhere, List<Integer> released)
      implements FromConsumer {}

  /** Adds a batch to the epoch, in words that only the producer reads. The pass seeds it. */
  record Want(long pass, List<Long> batch) implements FromConsumer {}

  /** The consumer is moving to another stream. This one ends, unless it has others. */
  record Retire() implements FromConsumer {}

  /** Ends the epoch, and with it the leases on blocks that were not taken. */
  record End(boolean completed) implements FromConsumer {}

  /** The consumer reads no more, but still holds blocks. */
  record Detach() implements FromConsumer {}

  /** Asks for the {@link Status}. */
  record Describe() implements Request {}

  /**
   * The next bytes of a spec's JSON. After the last, it asks whether the stream serves that.
   *
   * @param adds whether a spec that differs only in its recipe is to be started in the same server
   */
  record Compare(boolean last, boolean adds, ByteBuffer spec) implements Request {}

  /**
   * Answers {@link Compare}. Without differences, the stream is the one that was asked for.
   *
   * @param added the name of the stream that now serves that spec beside it; empty if none does
   */
  record Compared(List<Difference> differences, String added) implements Reply {}

  /** A setting as the stream has it, and as the caller does. */
  record Difference(String name, String there, String here) {}

  /** Asks for the classes' names and the samples' labels, each from that number on. */
  record ListLabels(int firstClass, int firstSample) implements Request {}

  /**
   * Answers {@link ListLabels} with as many as fit, and with none past the end.
   *
   * @param labels little-endian, 4 bytes each; none if the samples have no classes
   */
  record Labels(String identity, List<String> classes, ByteBuffer labels) implements Reply {}

  /**
   * Stands for {@link Labels} if a sample may have several classes.
   *
   * @param labels for each sample, the number of its classes and then those
   */
  record LabelSets(String identity, List<String> classes, ByteBuffer labels) implements Reply {}

  /**
   * Says that this process reads on the GPU with that id. With none, it asks that the host's pool
   * be complete.
   *
   * @param evenAlone whether it wants the server's copies though no other process is on that GPU
   */
  record Import(String device, boolean evenAlone) implements Request {}

  /**
   * Answers {@link Import}, and comes again if the server takes up that GPU later.
   *
   * @param isShared whether it may send {@link Fetch}
   * @param isOwn whether that is the GPU that the stream was given, where its producer writes
   */
  record Imported(boolean isShared, boolean isOwn, String whyNot) implements Reply {}

  /** Some bytes of a block. The offset is that in the host's file. */
  record BlockRange(int block, long offset, long bytes) {}

  /** An allocation of the server on a GPU: its IPC handle, and the pattern that follows it. */
  record GpuBuffer(ByteBuffer handle, long bytes, ByteBuffer pattern) {}

  /** Some bytes of the {@link GpuBuffer} with that number. */
  record GpuPlace(int buffer, long offset, long bytes) {}

  /**
   * Asks for those ranges on the GPU, until a later request releases this one's number.
   *
   * @param writes whether a producer wants room for them, and no upload
   */
  record Fetch(long number, boolean writes, List<BlockRange> ranges, List<Long> released)
      implements Request {}

  /**
   * Answers {@link Fetch}. Without places, the client goes through the host this time.
   *
   * @param added the buffers that this connection has not been told of
   */
  record Fetched(long number, List<GpuBuffer> added, List<GpuPlace> places, String whyNot)
      implements Reply {
    public static Fetched refusal(Fetch request, String why) {
      return new Fetched(request.number(), List.of(), List.of(), why);
    }
  }

  /** Ends the stream. */
  record Stop() implements Request {}

  /** Makes this connection part of the producer. One that does not fill only awaits the end. */
  record Produce(boolean fills) implements FromProducer {}

  /** Asks for a larger extent for the block that is being filled. */
  record Grow(long bytes) implements FromProducer {}

  /** Answers {@link Fill}. At the end of a sequential pass, the block is empty and the last. */
  record Filled(int rows, boolean last) implements FromProducer {}

  /** What the user's loader has printed or warned of. It is passed on to the consumers. */
  record Output(Channel channel, String text) implements FromProducer, Reply {
    /** Where it goes. */
    public enum Channel {
      STDOUT,
      STDERR,
      WARNING
    }
  }

  /** One of the producer's processes has died, for that reason. */
  record Crashed(String message) implements FromProducer {}

  /** The producer is alive. It may name what it has been at for the longest time. */
  record Pulse(String activity) implements FromProducer {}

  /** Ends the stream: on purpose, or because the loader failed. */
  record Quit(boolean failed, String message) implements FromProducer {}

  /** Answers {@link Attach} and {@link Produce}, and carries the descriptor of the shared file. */
  record Welcome(
      EpochInfo epochInfo,
      long skipped,
      long fileBytes,
      PoolLayout layout,
      StreamInfo info,
      List<Setting> settings)
      implements Reply {
    /** Returns the names of the fields that have that role. */
    public List<String> fieldsIn(RowSchema.Role role) {
      List<RowSchema.Role> roles = info.schema().roles();
      return IntStream.range(0, roles.size())
          .filter(field -> roles.get(field) == role)
          .mapToObj(field -> layout.fields().get(field).name())
          .toList();
    }
  }

  /**
   * Asks for those samples, that {@link Want}, or the pass's batch with that number, in that extent
   * of the file.
   */
  record Fill(long pass, List<Long> samples, int block, long offset, long bytes) implements Reply {}

  /** Answers {@link Grow}. */
  record Grown(long offset) implements Reply {}

  /** Opens an epoch of numbered samples. If that is drawn, the payload is its marks. */
  record Sized(int epoch, EpochSize whole, long owed) implements Reply {}

  /** The producer has died, and the stream is about to close. Another may take its name. */
  record Orphaned() implements Reply {}

  /** No more offers will come in that epoch. */
  record FellBehind(int epoch, String message) implements Reply {}

  /**
   * Leases a block.
   *
   * @param offset where the block starts in the file, if it is a producer's
   * @param rows all that the block has
   * @param picks the rows that are for this consumer; none on a sequential stream, where all are
   * @param samples those of the picks, and then the bad ones that should have been among them
   * @param padding those of the picks that repeat a sample, to keep several nodes in step
   * @param remaining the samples of this epoch that come after this block; on a sequential stream
   *     1, until the empty block at the end
   * @param viewable false if memory is short: copy the rows, and release the block at once
   */
  record Offer(
      int epoch,
      int block,
      long offset,
      int rows,
      long pass,
      long remaining,
      boolean viewable,
      List<Integer> picks,
      List<Integer> samples,
      List<Integer> padding)
      implements Reply {}

  /** Says how many samples are bad now. The message names a new one, or is empty. */
  record Skipped(long total, String message) implements Reply {}

  /** Something that the stream works on in spite of, for the consumer to show. */
  record Warning(String message) implements Reply {}

  /** The server is alive. */
  record Heartbeat() implements Reply {}

  /** The last frame: on purpose, or because something failed. */
  record Closed(boolean failed, String message) implements Reply {}

  /** Answers {@link Describe}. */
  record Status(
      OptionalLong samples,
      long prepared,
      long skipped,
      long poolBytes,
      List<Setting> settings,
      List<ConsumerStatus> consumers,
      List<Counter> counters,
      List<Figure> figures,
      String bottleneck)
      implements Reply {}

  /** Something that the server measures. One that it cannot tell is left out. */
  record Figure(String name, double value) {
    public static double of(List<Figure> all, String name) {
      return all.stream()
          .filter(each -> each.name.equals(name))
          .mapToDouble(Figure::value)
          .findAny()
          .orElse(Double.NaN);
    }
  }

  /** Something that the source counts. */
  record Counter(String name, long value) {}

  /** One of the options that the stream was started with, as text for people. */
  record Setting(String name, String value) {}

  /**
   * One attached consumer.
   *
   * @param epochs how many it has completed
   * @param samples how many it has taken in its current epoch
   * @param state {@code reading}, {@code waiting} (for an epoch's first block) or {@code idle}
   */
  record ConsumerStatus(
      int pid,
      String client,
      int batchSize,
      int epochs,
      long samples,
      String state,
      List<Figure> figures) {}
}
