package io.batchbus.pipeline.source.arrow;

import io.batchbus.pipeline.source.arrow.ArrowReader.Buffer;
import io.batchbus.pipeline.source.arrow.ArrowReader.Location;
import io.batchbus.pipeline.source.table.TableIndex;
import java.io.IOException;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.LongStream;

/** Where each sample of one file has its bytes in one column. */
final class PartLocations {
  /** For each sample: the number of its buffer, or -1 for none; its offset there; its length. */
  private static final String SAMPLES = "locations of ";

  /** For each buffer: its position, stored bytes, bytes and codec. */
  private static final String BUFFERS = "buffers of ";

  private static final int PER_SAMPLE = 3;
  private static final int PER_BUFFER = 4;

  final String part;

  private final long[] samples;
  private final List<Buffer> buffers = new ArrayList<>();

  PartLocations(TableIndex index, String part) {
    this.part = part;
    samples = index.saved().integers(SAMPLES + part);
    long[] saved = index.saved().integers(BUFFERS + part);
    for (int at = 0; at < saved.length; at += PER_BUFFER) {
      buffers.add(new Buffer(saved[at], saved[at + 1], saved[at + 2], (int) saved[at + 3]));
    }
  }

  static void save(ArrowReader.File file, String part, TableIndex index) throws IOException {
    BitSet isSample = index.sampleRows();
    Map<Buffer, Integer> numbers = new LinkedHashMap<>();
    LongStream.Builder samples = LongStream.builder();
    int[] row = {0};
    file.locate(
        part,
        location -> {
          if (!isSample.get(row[0]++)) {
            return;
          }
          if (location == null) {
            samples.add(-1).add(0).add(0);
          } else {
            numbers.putIfAbsent(location.buffer(), numbers.size());
            int number = Objects.requireNonNull(numbers.get(location.buffer()));
            samples.add(number).add(location.offset()).add(location.length());
          }
        });
    LongStream buffers =
        numbers.keySet().stream()
            .flatMapToLong(
                each ->
                    LongStream.of(each.position(), each.storedBytes(), each.bytes(), each.codec()));
    index
        .saved()
        .with(SAMPLES + part, samples.build().toArray())
        .with(BUFFERS + part, buffers.toArray());
  }

  Optional<Location> of(int sample) {
    int at = sample * PER_SAMPLE;
    return samples[at] < 0
        ? Optional.empty()
        : Optional.of(
            new Location(buffers.get((int) samples[at]), samples[at + 1], samples[at + 2]));
  }

  boolean isCompressed() {
    return buffers.stream().anyMatch(Buffer::isCompressed);
  }
}
