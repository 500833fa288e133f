package io.batchbus.pipeline.source.paired;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.source.annotation.AnnotatedFiles;
import io.batchbus.pipeline.source.annotation.JsonValues;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Box;
import io.batchbus.pipeline.source.catalog.BoxFormat;
import io.batchbus.pipeline.source.catalog.StoredBoxes;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.regex.Pattern;

/**
 * Reads a text file with a line for each box: its class, centre, width and height, as shares of the
 * picture. An image without such a file has no objects.
 *
 * @param files the name of each sample's file
 * @param labels the label of each class, or 0 for a gap; none if the classes are unknown
 */
record YoloBoxes(List<String> files, List<Integer> labels, int maxCount)
    implements Annotations.BoxReader {
  static final BoxFormat FORMAT = new BoxFormat(BoxFormat.Numbers.CXCYWH, true);

  /** As in {@code 0 0 0 1 1} and a line end. */
  static final int MIN_LINE_BYTES = 10;

  private static final Pattern GAPS = Pattern.compile("[\\s;]+");
  private static final Predicate<String> NUMBER =
      Pattern.compile("[-+]?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?").asMatchPredicate();

  /** Returns the words of a line. A comma is a decimal point if spaces part the words. */
  static List<String> wordsOf(String line) {
    String plain = line.replace(", ", " ").replace('\ufeff', ' ').strip();
    plain = GAPS.matcher(plain).find() ? plain.replace(',', '.') : plain.replace(',', ' ');
    return plain.isEmpty() ? List.of() : List.of(GAPS.split(plain, -1));
  }

  static boolean areNumbers(List<String> words) {
    return words.stream().allMatch(NUMBER);
  }

  @Override
  public StoredBoxes read(int sample, StoredSample stored) throws BadSampleException {
    MemorySegment file = stored.parts().getOrDefault(AnnotatedFiles.SECOND, MemorySegment.NULL);
    List<String> lines = new String(file.toArray(JAVA_BYTE), UTF_8).lines().toList();
    List<Box> boxes = new ArrayList<>();
    List<Integer> numbers = new ArrayList<>();
    IntFunction<String> where =
        box -> "%s, line %d,".formatted(Blob.shown(files.get(sample)), numbers.get(box));
    for (int line = 0; line < lines.size(); line++) {
      List<String> words = wordsOf(lines.get(line));
      if (!words.isEmpty()) {
        numbers.add(line + 1);
        boxes.add(boxOf(words, () -> where.apply(boxes.size())));
      }
    }
    return new StoredBoxes(boxes, true, 0, 0, where);
  }

  private Box boxOf(List<String> words, Supplier<String> where) throws BadSampleException {
    if (words.size() != 5 || !areNumbers(words)) {
      throw new BadSampleException(
          where.get()
              + (words.size() > 6 && areNumbers(words)
                  ? " has an outline or keypoints. Instance masks and keypoints are not supported: export boxes"
                  : " is not a class and four numbers"));
    }
    List<Double> values = words.stream().map(Double::valueOf).toList();
    long number = JsonValues.whole(values.getFirst()).orElse(-1);
    int classCount = labels.size();
    if (number < 0 || (classCount > 0 && number >= classCount)) {
      throw new BadSampleException(
          "%s has the class %s, and the classes are from 0 %s"
              .formatted(
                  where.get(), words.getFirst(), classCount > 0 ? "to " + (classCount - 1) : "up"));
    }
    long label = labels.isEmpty() ? number + 1 : labels.get((int) number);
    if (label == 0) {
      throw new BadSampleException(
          "%s has the class %d, which has no name".formatted(where.get(), number));
    }
    return FORMAT.read(values.subList(1, 5), label, false, where);
  }
}
