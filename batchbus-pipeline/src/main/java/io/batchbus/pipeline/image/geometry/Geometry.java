package io.batchbus.pipeline.image.geometry;

import io.batchbus.pipeline.source.catalog.Box;

/** Where each output pixel comes from. */
public record Geometry(Axis x, Axis y, Filter filter, Border border) {
  /** Returns that of an image as it is. */
  public static Geometry whole(int width, int height) {
    return new Geometry(Axis.whole(width), Axis.whole(height), Filter.NEAREST, Border.BLACK);
  }

  public long width() {
    return x.length();
  }

  public long height() {
    return y.length();
  }

  /** Returns what shows of a box in the source, which may be empty. */
  public Box place(Box box) {
    return box.at(
        x.place(box.left()), y.place(box.top()), x.place(box.right()), y.place(box.bottom()));
  }

  /** Returns whether a resize folds into it. Otherwise its pixels must be made first. */
  public boolean canResize() {
    return x.canResize() && y.canResize();
  }

  /** Returns whether such padding folds into it. Otherwise its pixels must be made first. */
  boolean canPad(Border with) {
    return (!x.showsPadding() && !y.showsPadding())
        || (with.mode() == Border.Mode.CONSTANT && with.equals(border));
  }

  /** Keeps a rectangle that lies within it. */
  public Geometry crop(long left, long top, long width, long height) {
    return new Geometry(x.crop(left, width), y.crop(top, height), filter, border);
  }

  Geometry pad(Margins by, Border with) {
    return by.equals(Margins.NONE)
        ? this
        : new Geometry(x.pad(by.left(), by.right()), y.pad(by.top(), by.bottom()), filter, with);
  }

  /** Rounds the sides down, but leaves a pixel. */
  Geometry scale(double factor, Filter with) {
    return resize(
        Math.max(1, (long) ((double) width() * factor)),
        Math.max(1, (long) ((double) height() * factor)),
        with);
  }

  public Geometry resize(long width, long height, Filter with) {
    return new Geometry(x.resize(width), y.resize(height), with, Border.BLACK);
  }
}
