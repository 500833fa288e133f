package io.batchbus.pipeline.source.tar;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.keyed.KeyedFiles;
import io.batchbus.pipeline.source.keyed.KeyedFiles.Member;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.foreign.MemorySegment;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Optional;
import java.util.stream.IntStream;

/** One indexed shard, and the reading of its samples. */
final class TarShard {
  private static final String TEXT = "txt";
  private static final int HEAD_BYTES = 4096;

  final int number;
  final Blob blob;
  final KeyedFiles files;
  final boolean isCompressed;

  private final boolean isWhole;

  /** The files are those of the index that are samples. */
  TarShard(int number, Blob blob, KeyedFiles files, ColumnTable index) {
    this.number = number;
    this.blob = blob;
    this.files = files;
    isCompressed = index.integers("compressed")[0] == 1;
    isWhole = index.texts("damage").getFirst().isEmpty();
  }

  /** Returns the members of those samples, in the order in which they lie in the shard. */
  static List<Member> inOrder(KeyedFiles files, int from, int to) {
    return IntStream.range(from, to)
        .mapToObj(files::members)
        .flatMap(List::stream)
        .sorted(Comparator.comparingLong(Member::offset))
        .toList();
  }

  long bytesOf(int sample) {
    return files.members(sample).stream().mapToLong(Member::size).sum();
  }

  String versionOf(int sample) {
    return TarIndex.versionOf(blob, files.members(sample).size());
  }

  /** Returns whether each sample's members come before those of the next. */
  boolean isInOrder() {
    long end = 0;
    for (int sample = 0; sample < files.size(); sample++) {
      LongSummaryStatistics offsets =
          files.members(sample).stream().mapToLong(Member::offset).summaryStatistics();
      if (offsets.getMin() < end) {
        return false;
      }
      end = offsets.getMax();
    }
    return true;
  }

  /** Reads one sample of a plain shard on this machine. */
  StoredSample read(int sample, ReadBuffer buffer) {
    List<LocalFiles.Part> parts =
        files.members(sample).stream()
            .map(member -> new LocalFiles.Part(member.field(), member.offset(), member.size()))
            .toList();
    return new StoredSample(
        LocalFiles.read(blob, parts, buffer), TarIndex.versionOf(blob, parts.size()));
  }

  /** Returns the start of the first {@code .txt} file that is not empty, if it can be read. */
  Optional<String> firstText(Storage storage) {
    if (!files.fields().contains(TEXT)) {
      return Optional.empty();
    }
    return IntStream.range(0, files.size())
        .mapToObj(files::members)
        .flatMap(List::stream)
        .filter(member -> member.field().equals(TEXT) && member.size() > 0)
        .findFirst()
        .flatMap(member -> headOf(member, storage));
  }

  private Optional<String> headOf(Member member, Storage storage) {
    int bytes = (int) Math.min(member.size(), HEAD_BYTES);
    try (InputStream input =
        isCompressed
            ? Decompression.open(storage, blob)
            : storage.open(blob, member.offset(), member.offset() + bytes)) {
      input.skipNBytes(isCompressed ? member.offset() : 0);
      return Optional.of(new String(input.readNBytes(bytes), ISO_8859_1));
    } catch (IOException e) {
      return Optional.empty(); // It is reported when it is served.
    }
  }

  /** Reads those samples in one sweep. */
  List<StoredSample> read(int from, int to, Storage storage) {
    List<Member> members = inOrder(files, from, to);
    List<StoredSample> samples =
        IntStream.range(from, to)
            .mapToObj(sample -> new StoredSample(new HashMap<>(), versionOf(sample)))
            .toList();
    long position = isCompressed ? 0 : members.getFirst().offset();
    try (InputStream input =
        isCompressed
            ? Decompression.open(storage, blob)
            : new BufferedInputStream(
                storage.open(
                    blob, position, members.getLast().offset() + members.getLast().size()))) {
      byte[] content = new byte[0];
      for (Member member : members) {
        if (member.offset() >= position) { // Or else it is a link to the member before it.
          input.skipNBytes(member.offset() - position);
          content = new byte[(int) member.size()];
          new DataInputStream(input).readFully(content);
          position = member.offset() + member.size();
        }
        samples
            .get(member.sample() - from)
            .parts()
            .put(member.field(), MemorySegment.ofArray(content));
      }
      if (isCompressed && isWhole) {
        input.transferTo(OutputStream.nullOutputStream()); // The checksum of gzip is at the end.
      }
      return samples;
    } catch (IOException e) {
      throw new BatchbusException(
          "%s no longer reads as it was listed: %s. Check it".formatted(blob, Printable.of(e)), e);
    }
  }
}
