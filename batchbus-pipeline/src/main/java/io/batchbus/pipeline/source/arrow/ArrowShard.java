package io.batchbus.pipeline.source.arrow;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.batchbus.pipeline.source.arrow.ArrowReader.Buffer;
import io.batchbus.pipeline.source.arrow.ArrowReader.Location;
import io.batchbus.pipeline.source.table.TableIndex;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** One indexed Arrow file, and the reading of its samples' bytes. */
final class ArrowShard {
  /** Values that are no further apart than this are fetched in one request. */
  private static final long MAX_GAP_BYTES = 1 << 16;

  /** One of a sample's parts. */
  private record Value(int sample, String part, Location location) {
    long start() {
      return location.buffer().position() + location.offset();
    }

    long end() {
      return start() + location.length();
    }
  }

  final Blob file;
  final int size;

  private final List<PartLocations> parts;

  ArrowShard(TableIndex index, List<String> parts) {
    file = index.file();
    size = index.samples();
    this.parts = parts.stream().map(part -> new PartLocations(index, part)).toList();
  }

  boolean isCompressed() {
    return parts.stream().anyMatch(PartLocations::isCompressed);
  }

  /** Leaves out a value that is too large to read, which makes its sample bad. */
  private List<Value> valuesOf(int sample) {
    List<Value> values = new ArrayList<>(parts.size());
    for (PartLocations part : parts) {
      part.of(sample)
          .filter(location -> location.length() <= LocalFiles.MAX_BYTES)
          .ifPresent(location -> values.add(new Value(sample, part.part, location)));
    }
    return values;
  }

  long bytesOf(int sample) {
    return valuesOf(sample).stream().mapToLong(value -> value.location().length()).sum();
  }

  /** Reads one sample of a file on this machine that is not compressed. */
  Map<String, MemorySegment> read(int sample, ReadBuffer buffer) {
    List<LocalFiles.Part> values =
        valuesOf(sample).stream()
            .map(
                value ->
                    new LocalFiles.Part(value.part(), value.start(), value.location().length()))
            .toList();
    return LocalFiles.read(file, values, buffer);
  }

  /**
   * Reads those samples, with a request for each compressed buffer and each run of other values.
   */
  List<Map<String, MemorySegment>> read(int from, int to, ArrowReader arrow, Storage storage)
      throws IOException {
    List<Map<String, MemorySegment>> samples =
        Stream.<Map<String, MemorySegment>>generate(HashMap::new).limit(to - from).toList();
    List<Value> values =
        IntStream.range(from, to)
            .mapToObj(this::valuesOf)
            .flatMap(List::stream)
            .sorted(
                Comparator.comparingLong((Value value) -> value.location().buffer().position())
                    .thenComparingLong(Value::start))
            .toList();
    for (int first = 0, next; first < values.size(); first = next) {
      Buffer buffer = values.get(first).location().buffer();
      long start = values.get(first).start();
      long end = values.get(first).end();
      for (next = first + 1; next < values.size(); next++) {
        Value value = values.get(next);
        boolean isFar =
            value.start() - end > MAX_GAP_BYTES || value.end() - start > LocalFiles.MAX_BYTES;
        if (!value.location().buffer().equals(buffer) || (isFar && !buffer.isCompressed())) {
          break;
        }
        end = Math.max(end, value.end());
      }
      MemorySegment run =
          buffer.isCompressed()
              ? MemorySegment.ofArray(arrow.decompress(storage, file, buffer))
                  .asSlice(start - buffer.position())
              : MemorySegment.ofArray(
                  end == start ? new byte[0] : storage.read(file, start, (int) (end - start)));
      for (Value value : values.subList(first, next)) {
        // A copy, since a slice would keep the whole run in memory.
        byte[] bytes =
            run.asSlice(value.start() - start, value.location().length()).toArray(JAVA_BYTE);
        samples.get(value.sample() - from).put(value.part(), MemorySegment.ofArray(bytes));
      }
    }
    return samples;
  }
}
