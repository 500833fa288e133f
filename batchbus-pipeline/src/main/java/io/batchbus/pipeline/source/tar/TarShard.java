package io.batchbus.pipeline.source.tar;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.stream.IntStream;

/** One indexed shard, and the reading of its samples. */
final class TarShard {
  /** Where one of a sample's members lies in the unpacked shard. */
  record Member(int sample, String field, long offset, long size) {}

  final int number;
  final Blob blob;
  final ColumnTable index;
  final List<String> keys;
  final List<String> fields;
  final boolean isCompressed;

  TarShard(int number, Blob blob, ColumnTable index) {
    this.number = number;
    this.blob = blob;
    this.index = index;
    keys = index.texts("keys");
    fields = index.texts("fields");
    isCompressed = index.integers("compressed")[0] == 1;
  }

  List<Member> members(int sample) {
    List<Member> members = new ArrayList<>(fields.size());
    for (String field : fields) {
      long size = index.integers(TarIndex.SIZES + field)[sample];
      if (size >= 0) {
        members.add(
            new Member(sample, field, index.integers(TarIndex.OFFSETS + field)[sample], size));
      }
    }
    return members;
  }

  long bytesOf(int sample) {
    return members(sample).stream().mapToLong(Member::size).sum();
  }

  String versionOf(int sample) {
    return TarIndex.versionOf(blob, members(sample).size());
  }

  /** Returns whether each sample's members come before those of the next. */
  boolean isInOrder() {
    long end = 0;
    for (int sample = 0; sample < keys.size(); sample++) {
      LongSummaryStatistics offsets =
          members(sample).stream().mapToLong(Member::offset).summaryStatistics();
      if (offsets.getMin() < end) {
        return false;
      }
      end = offsets.getMax();
    }
    return true;
  }

  /** Reads one sample of a plain shard on this machine. */
  StoredSample read(int sample, ReadBuffer buffer) {
    List<Member> members = members(sample);
    MemorySegment memory = buffer.take(members.stream().mapToLong(Member::size).sum());
    Map<String, MemorySegment> parts = new HashMap<>();
    Path path = Path.of(blob.name());
    try (FileChannel channel = FileChannel.open(path)) {
      for (Member member : members) {
        parts.put(
            member.field(),
            LocalFiles.read(channel, member.offset(), memory.asSlice(0, member.size())));
        memory = memory.asSlice(member.size());
      }
      blob.requireUnchanged();
      return new StoredSample(parts, TarIndex.versionOf(blob, parts.size()));
    } catch (IOException | BadSampleException e) {
      throw new BatchbusException(
          "cannot read %s: %s. Check it, and start the stream again"
              .formatted(blob, Printable.of(e)),
          e);
    }
  }

  /** Reads those samples in one sweep. */
  List<StoredSample> read(int from, int to, Storage storage) {
    List<Member> members =
        IntStream.range(from, to)
            .mapToObj(this::members)
            .flatMap(List::stream)
            .sorted(Comparator.comparingLong(Member::offset))
            .toList();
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
      for (Member member : members) {
        input.skipNBytes(member.offset() - position);
        byte[] content = new byte[(int) member.size()];
        new DataInputStream(input).readFully(content);
        samples
            .get(member.sample() - from)
            .parts()
            .put(member.field(), MemorySegment.ofArray(content));
        position = member.offset() + member.size();
      }
      return samples;
    } catch (IOException e) {
      throw new BatchbusException(
          "%s no longer reads as it was listed: %s. Check it".formatted(blob, Printable.of(e)), e);
    }
  }
}
