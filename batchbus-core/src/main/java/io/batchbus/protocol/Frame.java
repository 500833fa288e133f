package io.batchbus.protocol;

import java.util.List;

/** One message on a stream's socket. {@code docs/protocol.md} gives the bytes and the rules. */
public sealed interface Frame {
  int VERSION = 1;

  /** A frame from a client. */
  sealed interface Request extends Frame {}

  /** A frame from the server. */
  sealed interface Reply extends Frame {}

  /** Opens every connection. */
  record Hello(int version) implements Request {}

  /** Makes this connection a consumer. */
  record Attach(int batchSize, boolean joinsNow, String client) implements Request {}

  /** Starts an epoch. The consumer chooses its number, and the offers repeat it. */
  record Begin(int epoch) implements Request {}

  /** Counts the offers taken on this connection, and ends leases. Also the client's heartbeat. */
  record Progress(long taken, List<Integer> released) implements Request {}

  /** Ends the epoch, and with it the leases on blocks that were not taken. */
  record End(boolean completed) implements Request {}

  /** The consumer reads no more, but still holds blocks. */
  record Detach() implements Request {}

  /** Asks for the {@link Status}. */
  record Describe() implements Request {}

  /** Ends the stream. */
  record Stop() implements Request {}

  /** Answers {@link Attach}, and carries the descriptor of the shared file. */
  record Welcome(long samples, long skipped, PoolLayout layout) implements Reply {}

  /**
   * Leases a block.
   *
   * @param remaining the samples of this epoch that come after this block
   * @param viewable false if memory is short: copy the rows, and release the block at once
   */
  record Offer(int epoch, int block, int rows, long remaining, boolean viewable) implements Reply {}

  /** Reports a bad sample, and how many are known. The message may be empty. */
  record Skipped(long total, String message) implements Reply {}

  /** The server is alive. */
  record Heartbeat() implements Reply {}

  /** The last frame: on purpose, or because something failed. */
  record Closed(boolean failed, String message) implements Reply {}

  /** Answers {@link Describe}. */
  record Status(
      long samples,
      long prepared,
      long skipped,
      long poolBytes,
      List<Setting> settings,
      List<ConsumerStatus> consumers)
      implements Reply {}

  /** One of the options that the stream was started with. */
  record Setting(String name, String value) {}

  /**
   * One attached consumer.
   *
   * @param epochs how many it has completed
   * @param samples how many it has taken in its current epoch
   * @param state {@code reading}, {@code waiting} (for an epoch's first block) or {@code idle}
   */
  record ConsumerStatus(
      int pid, String client, int batchSize, int epochs, long samples, String state) {}
}
