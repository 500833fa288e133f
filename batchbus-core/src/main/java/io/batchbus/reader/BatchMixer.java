package io.batchbus.reader;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_CHAR_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.batch.Node;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * Mixes each row of a batch with the one before it, as torchvision's MixUp and CutMix do.
 *
 * @param mixup with {@code cutmix}, the alpha of the Beta distribution; 0 for never
 * @param classes 0 for those of the stream
 */
record BatchMixer(double mixup, double cutmix, int classes) {
  private static final int ALIGNMENT = 64;

  /** A box in fewer rows, as in the channels of a waveform, is always empty. */
  private static final int MIN_HEIGHT = 3;

  BatchMixer {
    if (!(mixup >= 0 && cutmix >= 0 && Double.isFinite(mixup + cutmix)) || classes < 0) {
      throw new IllegalArgumentException(
          "an alpha and the number of classes must be finite, and not negative");
    }
  }

  boolean isOn() {
    return mixup > 0 || cutmix > 0;
  }

  /** Replaces the inputs, and turns the labels into rows of probabilities. */
  Node mix(
      Node batch, int streamClasses, List<String> channelsLast, SampleRandom random, Arena arena) {
    List<Node> children =
        new ArrayList<>(batch instanceof Node.Branch branch ? branch.children() : List.of());
    List<String> names = batch instanceof Node.Branch branch ? branch.labels() : List.of();
    int label =
        IntStream.of(names.indexOf("label"), names.indexOf("labels"), names.indexOf("1"))
            .filter(n -> n >= 0)
            .findFirst()
            .orElse(-1);
    int[] inputs =
        IntStream.range(0, children.size())
            .filter(
                n ->
                    n != label
                        && children.get(n) instanceof Node.Tensor each
                        && each.shape().size() > 1
                        && each.type() != ElementType.INT64)
            .toArray();
    if (inputs.length != 1
        || label < 0
        || !(children.get(label) instanceof Node.Tensor labels)
        || !canBlend(labels)) {
      throw new BatchbusException(
          "mixup and cutmix need one field of inputs, and a label for each row. Pick them with fields()");
    }
    Node.Tensor input = (Node.Tensor) children.get(inputs[0]);
    Node.Tensor mixed = emptyLike(input, arena);
    boolean cuts = cutmix > 0 && (mixup == 0 || random.upTo(1) == 0);
    double share = beta(cuts ? cutmix : mixup, random);
    if (cuts) {
      boolean isLast = channelsLast.contains(names.get(inputs[0]));
      share = paste(input, mixed, share, isLast ? 1 : 0, random);
    } else {
      blend(input, mixed, share);
    }
    children.set(inputs[0], mixed);
    int lengths = names.indexOf(names.get(inputs[0]) + "_length");
    if (lengths >= 0 && children.get(lengths) instanceof Node.Tensor own) {
      children.set(lengths, longerOfEachPair(own, arena));
    }
    if (labels.shape().size() == 1) {
      children.set(
          label,
          probabilities(labels, classes > 0 ? classes : streamClasses, (float) share, arena));
    } else {
      Node.Tensor soft = emptyLike(labels, arena);
      blend(labels, soft, share);
      children.set(label, soft);
    }
    return ((Node.Branch) batch).with(children);
  }

  /** Returns whether each row has a class, or a multi-hot or soft label. */
  private static boolean canBlend(Node.Tensor labels) {
    return labels.shape().size() == 1
        ? labels.type().name().contains("INT")
        : labels.shape().size() == 2 && labels.type().name().startsWith("FLOAT");
  }

  private static Node.Tensor emptyLike(Node.Tensor tensor, Arena arena) {
    MemorySegment data = arena.allocate(tensor.tensorBytes(), ALIGNMENT);
    return new Node.Tensor(tensor.type(), tensor.shape(), data, Node.Tensor.PRIVATE);
  }

  private static Node longerOfEachPair(Node.Tensor lengths, Arena arena) {
    int size = lengths.type().byteSize();
    long bytes = lengths.tensorBytes();
    MemorySegment longer = arena.allocate(bytes, ALIGNMENT);
    for (long at = 0; at < bytes; at += size) {
      long other = Math.floorMod(at - lengths.rowBytes(), bytes);
      long from = valueAt(lengths, at / size) >= valueAt(lengths, other / size) ? at : other;
      MemorySegment.copy(lengths.data(), from, longer, at, size);
    }
    return new Node.Tensor(lengths.type(), lengths.shape(), longer, Node.Tensor.PRIVATE);
  }

  private static double beta(double alpha, SampleRandom random) {
    double own = logOfGamma(alpha, random);
    return 1 / (1 + StrictMath.exp(logOfGamma(alpha, random) - own));
  }

  /** Draws by Marsaglia and Tsang's method. A small alpha's own draws would underflow. */
  private static double logOfGamma(double alpha, SampleRandom random) {
    double d = alpha + 1 - 1.0 / 3;
    while (true) {
      double x = random.normal();
      double v = StrictMath.pow(1 + x / Math.sqrt(9 * d), 3);
      if (v > 0
          && StrictMath.log(1 - random.between(0, 1))
              < x * x / 2 + d - d * v + d * StrictMath.log(v)) {
        return StrictMath.log(d * v) + StrictMath.log(1 - random.between(0, 1)) / alpha;
      }
    }
  }

  private static void blend(Node.Tensor input, Node.Tensor mixed, double share) {
    long count = input.tensorBytes() / input.type().byteSize();
    long row = count / input.shape().getFirst();
    if (!input.type().name().startsWith("FLOAT")) {
      throw new BatchbusException(
          "mixup needs floats, and the inputs are %s. Serve float32".formatted(input.type()));
    }
    for (long start = 0; start < count; start += row) {
      long other = Math.floorMod(start - row, count);
      if (input.type() == ElementType.FLOAT32) {
        blendFloats(input.data(), mixed.data(), start, other, row, (float) share);
        continue;
      }
      for (long i = 0; i < row; i++) {
        double value = share * valueAt(input, start + i) + (1 - share) * valueAt(input, other + i);
        if (input.type() == ElementType.FLOAT64) {
          mixed.data().setAtIndex(JAVA_DOUBLE, start + i, value);
        } else {
          mixed.data().setAtIndex(JAVA_SHORT, start + i, Float.floatToFloat16((float) value));
        }
      }
    }
  }

  /** The usual type has a loop of its own, since {@link #valueAt} is slow for every pixel. */
  private static void blendFloats(
      MemorySegment input, MemorySegment mixed, long start, long other, long count, float share) {
    for (long i = 0; i < count; i++) {
      float own = input.getAtIndex(JAVA_FLOAT_UNALIGNED, start + i);
      float before = input.getAtIndex(JAVA_FLOAT_UNALIGNED, other + i);
      mixed.setAtIndex(JAVA_FLOAT, start + i, share * own + (1 - share) * before);
    }
  }

  private static double valueAt(Node.Tensor tensor, long place) {
    MemorySegment data = tensor.data();
    return switch (tensor.type()) {
      case FLOAT16 -> Float.float16ToFloat(data.getAtIndex(JAVA_SHORT_UNALIGNED, place));
      case FLOAT32 -> data.getAtIndex(JAVA_FLOAT_UNALIGNED, place);
      case FLOAT64 -> data.getAtIndex(JAVA_DOUBLE_UNALIGNED, place);
      case INT8 -> data.get(JAVA_BYTE, place);
      case UINT8 -> Byte.toUnsignedInt(data.get(JAVA_BYTE, place));
      case INT16 -> data.getAtIndex(JAVA_SHORT_UNALIGNED, place);
      case UINT16 -> data.getAtIndex(JAVA_CHAR_UNALIGNED, place);
      case INT32, UINT32 -> data.getAtIndex(JAVA_INT_UNALIGNED, place);
      case INT64, UINT64 -> (double) data.getAtIndex(JAVA_LONG_UNALIGNED, place);
      default ->
          throw new BatchbusException(
              "mixup and cutmix cannot use a field of %s".formatted(tensor.type()));
    };
  }

  /** Returns the share of each row that is still its own. */
  private static double paste(
      Node.Tensor input, Node.Tensor mixed, double share, int axesAfter, SampleRandom random) {
    List<Long> shape = input.shape();
    if (shape.size() < 3 || shape.get(shape.size() - 2 - axesAfter) < MIN_HEIGHT) {
      throw new BatchbusException("cutmix needs rows with a height and a width. Use mixup");
    }
    long height = shape.get(shape.size() - 2 - axesAfter);
    long width = shape.get(shape.size() - 1 - axesAfter);
    long pixel = input.type().byteSize() * (axesAfter == 0 ? 1 : shape.getLast());
    long[] across = span(width, share, random);
    long[] down = span(height, share, random);
    mixed.data().copyFrom(input.data());
    for (long plane = 0; plane < input.tensorBytes(); plane += height * width * pixel) {
      for (long y = down[0]; y < down[1]; y++) {
        long at = plane + (y * width + across[0]) * pixel;
        MemorySegment.copy(
            input.data(),
            Math.floorMod(at - input.rowBytes(), input.tensorBytes()),
            mixed.data(),
            at,
            (across[1] - across[0]) * pixel);
      }
    }
    return 1
        - (double) (across[1] - across[0])
            * (double) (down[1] - down[0])
            / (double) (height * width);
  }

  private static long[] span(long length, double share, SampleRandom random) {
    long centre = random.upTo(length - 1);
    long reach = (long) (0.5 * Math.sqrt(1 - share) * (double) length);
    return new long[] {Math.max(0, centre - reach), Math.min(length, centre + reach)};
  }

  private static Node probabilities(Node.Tensor given, int count, float share, Arena arena) {
    long[] labels =
        LongStream.range(0, given.shape().getFirst())
            .map(row -> (long) valueAt(given, row))
            .toArray();
    if (LongStream.of(labels).anyMatch(label -> label < 0 || label >= count)) {
      throw new BatchbusException(
          "mixup and cutmix need labels from 0 to under the number of classes, %d. Set numClasses()"
              .formatted(count));
    }
    MemorySegment soft = arena.allocate((long) Float.BYTES * labels.length * count, ALIGNMENT);
    for (int row = 0; row < labels.length; row++) {
      long other = (long) row * count + labels[Math.floorMod(row - 1, labels.length)];
      soft.setAtIndex(JAVA_FLOAT, (long) row * count + labels[row], share);
      soft.setAtIndex(JAVA_FLOAT, other, soft.getAtIndex(JAVA_FLOAT, other) + (1 - share));
    }
    return new Node.Tensor(
        ElementType.FLOAT32,
        List.of((long) labels.length, (long) count),
        soft,
        Node.Tensor.PRIVATE);
  }
}
