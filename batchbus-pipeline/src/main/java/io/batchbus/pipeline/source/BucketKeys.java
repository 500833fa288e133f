package io.batchbus.pipeline.source;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.recipe.step.NearestName;
import io.batchbus.source.Bucketing;
import io.batchbus.source.Field;
import io.batchbus.text.Printable;
import java.lang.foreign.MemorySegment;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Finds what {@code --bucket-by} names among a stream's fields. */
final class BucketKeys {
  private static final String ASPECT_RATIO = "aspect_ratio";

  /** With this many, lengths from 1 to 30 seconds leave well under a tenth as padding. */
  private static final int BATCHES_FOR_LENGTHS = 16;

  /** Pictures are large, and most have one of a few proportions. */
  private static final int BATCHES_FOR_PICTURES = 6;

  private BucketKeys() {}

  static Bucketing of(String name, List<Field> fields) {
    Map<String, Bucketing> choices = new LinkedHashMap<>();
    List<String> names = fields.stream().map(Field::name).toList();
    for (Field field : fields) {
      int place = fields.indexOf(field);
      int size = names.indexOf(field.name() + "_size");
      if (field.isRagged() && field.shape().size() == 3 && size >= 0) {
        choices.putIfAbsent(
            ASPECT_RATIO, new Bucketing(BATCHES_FOR_PICTURES, row -> aspectOf(row.get(size))));
      } else if (field.shape().isEmpty() && field.type() == ElementType.INT64) {
        choices.put(
            field.name(),
            new Bucketing(BATCHES_FOR_LENGTHS, row -> (double) row.get(place).get(JAVA_LONG, 0)));
      } else if (field.shape().isEmpty() && field.type() == ElementType.FLOAT64) {
        choices.put(
            field.name(),
            new Bucketing(BATCHES_FOR_LENGTHS, row -> finite(row.get(place).get(JAVA_DOUBLE, 0))));
      }
    }
    choices.keySet().removeAll(List.of("label", "index"));
    Bucketing found = choices.get(name);
    if (found == null) {
      throw new BatchbusException(
          Printable.of(
              name.equals(ASPECT_RATIO)
                  ? "--bucket-by aspect_ratio needs images of different sizes, and the recipe gives none. Leave it out"
                  : "--bucket-by needs a field with one number, such as a length, and \"%s\" is none. %s"
                      .formatted(name, NearestName.hint(name, choices.keySet()))));
    }
    return found;
  }

  private static double aspectOf(MemorySegment size) {
    return StrictMath.log((double) size.getAtIndex(JAVA_LONG, 1) / (double) size.get(JAVA_LONG, 0));
  }

  /** A missing number would count as a bad sample. */
  private static double finite(double number) {
    return Double.isFinite(number) ? number : 0;
  }
}
