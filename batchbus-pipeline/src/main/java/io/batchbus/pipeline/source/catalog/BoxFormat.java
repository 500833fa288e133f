package io.batchbus.pipeline.source.catalog;

import io.batchbus.source.BadSampleException;
import java.util.List;
import java.util.Locale;
import java.util.function.Supplier;
import java.util.stream.DoubleStream;
import org.jspecify.annotations.Nullable;

/**
 * What the four numbers of a stored box mean.
 *
 * @param isNormalized whether they are shares of the picture's sides, and not pixels
 */
public record BoxFormat(Numbers numbers, boolean isNormalized) {
  public static final List<String> NAMES =
      List.of("xyxy", "xywh", "cxcywh", "normalized-xyxy", "normalized-xywh", "normalized-cxcywh");

  /** Two corners, or the top left corner or the centre with the size. */
  public enum Numbers {
    XYXY,
    XYWH,
    CXCYWH
  }

  /** Takes one of {@link #NAMES}. */
  public static BoxFormat named(String name) {
    return new BoxFormat(
        Numbers.valueOf(name.substring(name.indexOf('-') + 1).toUpperCase(Locale.ROOT)),
        name.contains("-"));
  }

  /** Reads a box in this format's units. A message starts with {@code where}. */
  public Box read(@Nullable Object stored, long label, boolean isCrowd, Supplier<String> where)
      throws BadSampleException {
    double[] n =
        stored instanceof List<?> items
            ? items.stream()
                .mapToDouble(
                    item -> item instanceof Number number ? number.doubleValue() : Double.NaN)
                .toArray()
            : new double[0];
    if (n.length != 4 || !DoubleStream.of(n).allMatch(Double::isFinite)) {
      throw new BadSampleException(
          "%s has the box %s, which is not four numbers".formatted(where.get(), stored));
    }
    Box box =
        switch (numbers) {
          case XYXY -> new Box(n[0], n[1], n[2], n[3], label, isCrowd);
          case XYWH -> new Box(n[0], n[1], n[0] + n[2], n[1] + n[3], label, isCrowd);
          case CXCYWH ->
              new Box(
                  n[0] - n[2] / 2,
                  n[1] - n[3] / 2,
                  n[0] + n[2] / 2,
                  n[1] + n[3] / 2,
                  label,
                  isCrowd);
        };
    if (box.width() < 0 || box.height() < 0) {
      throw new BadSampleException(
          "%s has the box %s, which as %s has a negative size"
              .formatted(where.get(), stored, numbers.name().toLowerCase(Locale.ROOT)));
    }
    return box;
  }
}
