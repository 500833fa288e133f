package io.batchbus.pipeline.spec;

import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.function.LongFunction;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/** A weight for each sample of a source. */
public final class Weights {
  private static final Pattern NUMBER =
      Pattern.compile("\\+?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?");
  private static final int MAX_BYTES_PER_SAMPLE = 100;
  private static final int SHOWN = 40;

  private Weights() {}

  /** Returns none unless the spec draws by weights. */
  public static Optional<double[]> of(StreamSpec spec, IndexedSource source) {
    StreamOptions options = spec.options();
    long samples = source.size();
    if (options.isSet(Option.BALANCE_CLASSES)) {
      return Optional.of(balancing(source));
    }
    Optional<double[]> weights =
        options
            .path(Option.WEIGHTS)
            .map(file -> read(file, samples))
            .or(() -> options.text(Option.WEIGHT_VALUES).map(text -> decode(text, samples)));
    options
        .path(Option.WEIGHTS)
        .filter(
            file ->
                Files.isRegularFile(file)
                    && !canonicalText(file).equals(spec.canonical().get("weights")))
        .ifPresent(
            file -> {
              throw new BatchbusException(
                  Printable.of(file) + " changed while the source was listed. Start again");
            });
    return weights;
  }

  /** Returns a text that is equal only for equal weights. */
  static String canonicalText(StreamOptions options) {
    return options
        .path(Option.WEIGHTS)
        .map(Weights::canonicalText)
        .or(
            () ->
                options
                    .text(Option.WEIGHT_VALUES)
                    .map(text -> "an array #" + Digest.of(List.of(text))))
        .orElse(options.isSet(Option.BALANCE_CLASSES) ? "by class" : "none");
  }

  private static String canonicalText(Path file) {
    if (!Files.isRegularFile(file)) {
      return "a pipe " + UUID.randomUUID(); // It can be read only once.
    }
    try (InputStream input = Files.newInputStream(file)) {
      return "a file #" + Digest.of(input);
    } catch (IOException e) {
      throw unreadable(file, e);
    }
  }

  private static BatchbusException unreadable(Path file, IOException cause) {
    return new BatchbusException(
        "cannot read %s. Name a text file".formatted(Printable.of(file)), cause);
  }

  /** Returns the text of {@link Option#WEIGHT_VALUES}. */
  public static String encode(double[] weights) {
    ByteBuffer bytes = ByteBuffer.allocate(Math.multiplyExact(weights.length, Double.BYTES));
    bytes.order(ByteOrder.LITTLE_ENDIAN).asDoubleBuffer().put(weights);
    return Base64.getEncoder().encodeToString(bytes.array());
  }

  private static double[] decode(String text, long samples) {
    DoubleBuffer values =
        ByteBuffer.wrap(Base64.getDecoder().decode(text))
            .order(ByteOrder.LITTLE_ENDIAN)
            .asDoubleBuffer();
    double[] weights = new double[values.remaining()];
    values.get(weights);
    for (int sample = 0; sample < weights.length; sample++) {
      if (!Double.isFinite(weights[sample]) || weights[sample] < 0) {
        throw new BatchbusException(
            "the weights: sample %d has %s. Give each a number, 0 or more"
                .formatted(sample, weights[sample]));
      }
    }
    return requireOneForEach(weights, "the weights", samples);
  }

  /** As if a class were drawn, and then one of its samples. Those of no class count as one more. */
  private static double[] balancing(IndexedSource source) {
    LongFunction<IntStream> classes =
        sample -> {
          int[] labels = source.labels(sample);
          return labels.length == 0 ? IntStream.of(-1) : IntStream.of(labels);
        };
    Map<Integer, Integer> counts = new HashMap<>();
    LongStream.range(0, source.size())
        .forEach(sample -> classes.apply(sample).forEach(n -> counts.merge(n, 1, Integer::sum)));
    return LongStream.range(0, source.size())
        .mapToDouble(
            sample -> classes.apply(sample).mapToDouble(n -> 1.0 / counts.getOrDefault(n, 1)).sum())
        .toArray();
  }

  /** Reads one number from each line that is not blank. */
  private static double[] read(Path file, long samples) {
    String shown = Printable.of(file);
    List<String> lines = text(file, shown, samples).lines().map(String::strip).toList();
    double[] weights =
        IntStream.range(0, lines.size())
            .filter(line -> !lines.get(line).isEmpty())
            .mapToDouble(line -> number(lines.get(line), shown, line + 1))
            .toArray();
    return requireOneForEach(weights, shown, samples);
  }

  private static double[] requireOneForEach(double[] weights, String shown, long samples) {
    if (weights.length != samples || Arrays.stream(weights).allMatch(weight -> weight == 0)) {
      throw new BatchbusException(
          "%s: %s for %s. Give one for each, in the order of the field index, and not all 0"
              .formatted(
                  shown, Units.count(weights.length, "weight"), Units.count(samples, "sample")));
    }
    return weights;
  }

  private static String text(Path file, String shown, long samples) {
    int max =
        (int) Math.min(Integer.MAX_VALUE - Byte.MAX_VALUE, (samples + 100) * MAX_BYTES_PER_SAMPLE);
    try (InputStream input = Files.newInputStream(file)) {
      byte[] bytes = input.readNBytes(max);
      if (bytes.length == max) {
        throw new BatchbusException(
            "%s: too long for %s. Give one number to a line"
                .formatted(shown, Units.count(samples, "weight")));
      }
      boolean wide = bytes.length > 1 && bytes[0] + bytes[1] == (byte) 0xff + (byte) 0xfe;
      return new String(bytes, wide ? UTF_16 : UTF_8).replace("\ufeff", "");
    } catch (IOException e) {
      throw unreadable(file, e);
    }
  }

  private static double number(String text, String shown, int line) {
    double weight = NUMBER.matcher(text).matches() ? Double.parseDouble(text) : Double.NaN;
    if (!Double.isFinite(weight)) {
      throw new BatchbusException(
          "%s, line %d: \"%s\" is not a weight. Give one number, 0 or more, such as 0.5, and no header"
              .formatted(
                  shown, line, Printable.of(text.substring(0, Math.min(text.length(), SHOWN)))));
    }
    return weight;
  }
}
