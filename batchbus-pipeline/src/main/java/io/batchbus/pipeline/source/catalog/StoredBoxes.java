package io.batchbus.pipeline.source.catalog;

import io.batchbus.source.BadSampleException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;

/**
 * A sample's boxes as its source has them.
 *
 * @param isNormalized whether their edges are shares of the picture's sides
 * @param width with {@code height}, the size that the source gives the picture; 0 if it gives none
 * @param where names one of the boxes for a person
 */
public record StoredBoxes(
    List<Box> boxes, boolean isNormalized, long width, long height, IntFunction<String> where) {
  /** Returns them in a picture of that size. They are not clipped yet. */
  public List<Box> inPixels(int across, int down) throws BadSampleException {
    List<Box> scaled = new ArrayList<>();
    for (Box stored : boxes) {
      Box box =
          isNormalized
              ? stored.at(
                  stored.left() * across,
                  stored.top() * down,
                  stored.right() * across,
                  stored.bottom() * down)
              : stored;
      if (box.left() > across || box.top() > down || box.right() < 0 || box.bottom() < 0) {
        throw new BadSampleException(
            "%s lies outside the picture of %d x %d pixels%s"
                .formatted(
                    where.apply(scaled.size()),
                    across,
                    down,
                    isNormalized ? ". Its numbers must be from 0 to 1" : ""));
      }
      scaled.add(box);
    }
    if (!isNormalized && Math.min(across, down) > 1 && areAllInFirstPixel()) {
      throw new BadSampleException(
          where.apply(0)
              + " has numbers from 0 to 1, which are read as pixels. Store pixels, or in a table name a normalized --box-format");
    }
    return scaled;
  }

  private boolean areAllInFirstPixel() {
    return boxes.stream()
            .allMatch(
                box ->
                    Math.max(box.width(), box.height()) <= 1 && Math.max(box.left(), box.top()) < 1)
        && boxes.stream().anyMatch(box -> box.area() > 0 && box.area() < 1);
  }
}
