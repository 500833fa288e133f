package io.batchbus.protocol;

import io.batchbus.source.RowSchema;
import java.util.List;
import java.util.Optional;

/**
 * What a client must know of a stream, apart from its epochs and the layout of its pool.
 *
 * @param firstPass the pass at which the stream last started
 * @param mixSeed seeds this consumer's mixup and cutmix; each rank of a job has another
 * @param shard present if the stream is one node's part of a job on several
 * @param sources their names, if the stream is a mixture
 */
public record StreamInfo(
    long seed,
    long firstPass,
    long mixSeed,
    RowSchema schema,
    Device device,
    Optional<Shard> shard,
    List<String> sources) {
  /** Where the blocks' tensors are. */
  public enum Device {
    HOST,
    /** On the host. The server uploads them for the consumers that share a GPU. */
    UPLOADED,
    /** A producer may write them on the GPU alone. A client on the host must ask for copies. */
    WRITTEN_ON_GPU
  }

  /**
   * One node's ranks.
   *
   * @param jobSamples the samples in an epoch of the whole job
   * @param isLocal whether each node takes the samples that its cache holds
   */
  public record Shard(int firstRank, int ranks, int world, long jobSamples, boolean isLocal) {}
}
