package io.batchbus.pipeline.source.catalog;

import java.util.List;

/** An object in a picture, by its edges. The label 0 is the background's, and so no box has it. */
public record Box(
    double left, double top, double right, double bottom, long label, boolean isCrowd) {
  /** The usual names of a column of boxes, the likeliest first. */
  public static final List<String> COLUMNS =
      List.of("boxes", "bboxes", "bbox", "box", "bounding_boxes");

  /** Returns the same object between those edges, which may be in either order. */
  public Box at(double x1, double y1, double x2, double y2) {
    return new Box(
        Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2), label, isCrowd);
  }

  public double width() {
    return right - left;
  }

  public double height() {
    return bottom - top;
  }

  public double area() {
    return width() * height();
  }

  /** Returns its part within that rectangle, which may be empty. */
  public Box clip(double x1, double y1, double x2, double y2) {
    return at(
        Math.clamp(left, x1, x2),
        Math.clamp(top, y1, y2),
        Math.clamp(right, x1, x2),
        Math.clamp(bottom, y1, y2));
  }

  /** A sliver that only rounding has left counts as nothing. */
  public boolean isEmpty() {
    return Math.min(width(), height()) < 0.01;
  }
}
