package io.batchbus.pipeline.source.catalog;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.zip.CRC32;

/** A listed source: what its samples are, and how each is read. Any thread may call it. */
public interface Catalog {
  /** The part of a sample that is a file of its own. */
  String FILE = "file";

  int size();

  /** Returns a text that starts with the size, and is equal for sources with the same numbers. */
  String identity();

  /** Returns a checksum of what tells its samples from others, besides their names and labels. */
  default long details() {
    return 0;
  }

  Optional<Labels> labels();

  /** Returns a bound on each {@link #path}, if it is a folder or a prefix in a bucket. */
  default OptionalInt maxPathBytes() {
    return OptionalInt.empty();
  }

  /** Returns a sample's path under its folder or prefix. */
  default String path(int sample) {
    return describe(sample);
  }

  /** Returns the fields beside the recipe's, label and index. */
  default List<SourceField> sourceFields() {
    return List.of();
  }

  default Annotations annotations() {
    return Annotations.NONE;
  }

  default boolean hasMedia() {
    return true;
  }

  /** Returns which of a sample's parts is the file for the recipe. */
  default String mediaPart(StoredSample sample) throws BadSampleException {
    return FILE;
  }

  default MemorySegment mediaOf(StoredSample sample) throws BadSampleException {
    return Objects.requireNonNull(sample.parts().get(mediaPart(sample)));
  }

  /** Returns the file that a sample is, if it is one on this machine. */
  default Optional<Path> localFile(int sample) throws BadSampleException {
    return Optional.empty();
  }

  /** Returns the part of its recording that a sample is, if it is not the whole. */
  default Optional<Segment> segment(int sample) {
    return Optional.empty();
  }

  /** Returns whether reading waits for another machine. */
  boolean isRemote();

  /** Names a sample for a person. */
  String describe(int sample);

  /** Names a sample for a cache. */
  String key(int sample);

  /** Picks the node that caches the sample. Samples that are read together have the same key. */
  default long partitionKey(int sample) {
    return SampleRandom.hash(0, sample);
  }

  /** Returns a sample's current version, unless only a request could tell. */
  Optional<String> version(int sample) throws BadSampleException;

  default String askForVersion(int sample) throws BadSampleException {
    return version(sample).orElseThrow();
  }

  /** Returns the listings that its samples come from, one after another. */
  default List<Catalog> sources() {
    return List.of(this);
  }

  /** Returns the current listing, in which this one's samples keep their numbers. */
  default Catalog rescan() {
    return this;
  }

  /** Reads samples one by one. */
  interface SampleReader {
    /** The version may be left empty where {@link Catalog#version} knows it. */
    StoredSample read(int sample, ReadBuffer buffer) throws BadSampleException;
  }

  /** One whose samples are read one by one. */
  interface BySample extends Catalog, SampleReader {}

  /** One whose samples are read a piece at a time. */
  interface ByPiece extends Catalog {
    /** Returns the first sample of each piece, and then the number of samples. */
    int[] pieceStarts();

    /** Returns about how much memory a piece takes. */
    long pieceBytes(int piece);

    List<StoredSample> readPiece(int piece);

    /** Returns a reader of single samples, if they can be read cheaply without their piece. */
    default Optional<SampleReader> inPlace() {
      return Optional.empty();
    }

    @Override
    default long partitionKey(int sample) {
      return Pieces.runOf(pieceStarts(), sample);
    }
  }

  /** Returns an identity for samples with those names, wherever the source is moved. */
  static String identityOf(int size, IntFunction<String> name) {
    CRC32 names = new CRC32();
    IntStream.range(0, size)
        .forEach(sample -> names.update((name.apply(sample) + "/").getBytes(UTF_8)));
    return "%d samples #%08x".formatted(size, names.getValue());
  }

  /** Returns how many samples an identity covers. A source may have grown since. */
  static int sizeIn(String identity) {
    return Integer.parseInt(identity.substring(0, identity.indexOf(' ')));
  }
}
