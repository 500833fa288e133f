package io.batchbus.conformance;

import io.batchbus.BatchbusException;
import io.batchbus.Keep;
import io.batchbus.producer.BatchProducer;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.Join;
import io.batchbus.reader.SharedBatch;
import io.batchbus.reader.Trigger;
import io.batchbus.reader.Triggers;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.DoubleStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import java.util.zip.CRC32;

/** The Java client in the conformance suite. {@code python/tests/puppet.py} lists the commands. */
final class Puppet {
  private final List<SharedBatch> kept = new ArrayList<>();
  private String[] subset = {};
  private double[] mixing = {};
  private Iterator<Trigger> triggers;
  private BatchReader reader;
  private Iterator<SharedBatch> epoch;

  void main() {
    for (String line; (line = IO.readln()) != null; ) {
      try {
        IO.println(obey(line.split(" ")));
      } catch (BatchbusException e) {
        String kind =
            e.getClass().getSimpleName().replace("Exception", "").replace("Batchbus", "Error");
        IO.println(Json.of(Map.of("error", kind, "message", e.getMessage())));
      }
    }
  }

  private Object obey(String[] words) {
    switch (words[0]) {
      case "open" -> reader = open(words);
      case "show" -> {
        try (SharedBatch batch = epoch.next()) {
          return Json.of(batch.fields().stream().map(batch::get).toList());
        }
      }
      case "produce" -> BatchProducer.of(Specimen.BATCHES, words[1]).serve(1);
      case "subset" -> subset = Arrays.copyOfRange(words, 1, words.length);
      case "state" -> {
        return Json.of(reader.state());
      }
      case "restore" ->
          reader.restore(String.join(" ", Arrays.copyOfRange(words, 1, words.length)));
      case "begin" -> epoch = reader.iterator();
      case "close" -> reader.close();
      case "drop" -> {
        kept.forEach(SharedBatch::close);
        kept.clear();
      }
      case "len" -> {
        return reader.batchCount().orElse(-1);
      }
      case "kept" -> {
        return kept.stream().map(Puppet::describe).toList();
      }
      case "take" -> {
        return take(Integer.parseInt(words[1]), List.of(words));
      }
      default -> {
        return select(
            words[0], Stream.of(words).skip(1).mapToDouble(Double::parseDouble).toArray());
      }
    }
    return null;
  }

  private Object select(String command, double[] numbers) {
    switch (command) {
      case "mixing" -> mixing = numbers;
      case "set_subset" ->
          reader.setSubset(DoubleStream.of(numbers).mapToLong(n -> (long) n).toArray());
      case "set_weights" -> reader.setWeights(numbers);
      case "clear" -> reader.clearSelection();
      case "triggers" -> {
        Triggers policy =
            reader
                .triggers()
                .window((int) numbers[1])
                .limit((int) numbers[2], Keep.UNIFORM)
                .epochs(2)
                .timeout(Duration.ofSeconds((long) numbers[3]));
        triggers =
            (numbers[0] > 0
                    ? policy.samples((int) numbers[0])
                    : numbers[0] < 0
                        ? policy.when(fresh -> fresh.length >= -numbers[0])
                        : policy.every(Duration.ofMillis(300)))
                .iterator();
      }
      case "trigger" -> {
        if (triggers.hasNext()) {
          Trigger next = triggers.next();
          return List.of(
              next.number(),
              LongStream.of(next.samples()).boxed().toList(),
              LongStream.of(next.newSamples()).boxed().toList(),
              next.isResumed() ? next.epochsDone() : -1);
        }
      }
      default -> throw new IllegalArgumentException(command);
    }
    return null;
  }

  private BatchReader open(String[] words) {
    BatchReader.Builder reader =
        BatchReader.from(words[1])
            .dropLast(words[3].equals("True"))
            .join(Join.valueOf(words[4].toUpperCase(Locale.ROOT)))
            .timeout(Duration.ofSeconds(Integer.parseInt(words[5])));
    if (!words[2].equals("None")) {
      reader.batchSize(Integer.parseInt(words[2]));
    }
    if (subset.length > 0 && subset[0].matches("[0-9]+")) {
      reader.subset(Stream.of(subset).mapToLong(Long::parseLong).toArray());
    } else if (subset.length > 0) {
      reader.subset(subset);
    }
    if (mixing.length > 0) {
      reader.epochLength((int) mixing[0]).shares(Arrays.copyOfRange(mixing, 1, mixing.length));
    }
    if (words.length > 6) {
      reader
          .group(words[6], Integer.parseInt(words[7]), Integer.parseInt(words[8]))
          .fields("image", "label", "index", "padding");
    }
    return reader.open();
  }

  private Object take(int count, List<String> manners) {
    List<Object> batches = new ArrayList<>();
    while (batches.size() < count && epoch.hasNext()) {
      SharedBatch batch = epoch.next();
      batches.add(describe(batch));
      MemorySegment images = batch.tensor("image").data();
      if (manners.contains("erase")) {
        images.fill((byte) 0);
      }
      if (manners.contains("nick")) {
        images.asSlice(0, 1).fill((byte) 0xff);
        images.asSlice(images.byteSize() - 1).fill((byte) 0xff);
      }
      if (manners.contains("keep")) {
        kept.add(batch);
      } else {
        batch.close();
      }
    }
    return batches;
  }

  private static Object describe(SharedBatch batch) {
    long[] indices = batch.tensor("index").toLongArray();
    long[] labels = batch.tensor("label").toLongArray();
    MemorySegment images = batch.tensor("image").data();
    long rowBytes = images.byteSize() / batch.size();
    List<Object> rows = new ArrayList<>();
    for (int row = 0; row < batch.size(); row++) {
      CRC32 checksum = new CRC32();
      checksum.update(images.asSlice(row * rowBytes, rowBytes).asByteBuffer());
      boolean repeated =
          batch.fields().contains("padding") && batch.tensor("padding").toLongArray()[row] == 1;
      rows.add(List.of(repeated ? -1 : indices[row], labels[row], checksum.getValue()));
    }
    return rows;
  }
}
