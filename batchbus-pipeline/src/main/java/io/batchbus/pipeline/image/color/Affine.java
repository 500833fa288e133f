package io.batchbus.pipeline.image.color;

/**
 * Where an output point comes from: {@code (xx * x + xy * y + x0, yx * x + yy * y + y0)}. A pixel's
 * centre is at a half.
 */
public record Affine(double xx, double xy, double x0, double yx, double yy, double y0) {
  public double x(double x, double y) {
    return xx * x + xy * y + x0;
  }

  public double y(double x, double y) {
    return yx * x + yy * y + y0;
  }

  /** Returns where a point of the source goes. */
  public Affine inverse() {
    double area = xx * yy - xy * yx;
    return new Affine(
        yy / area,
        -xy / area,
        (xy * y0 - yy * x0) / area,
        -yx / area,
        xx / area,
        (yx * x0 - xx * y0) / area);
  }

  static Affine shift(double right, double down) {
    return new Affine(1, 0, -right, 0, 1, -down);
  }

  static Affine turn(double clockwiseDegrees) {
    // StrictMath, because Math may differ between interpreted and compiled code.
    double cos = StrictMath.cos(Math.toRadians(clockwiseDegrees));
    double sin = StrictMath.sin(Math.toRadians(clockwiseDegrees));
    return new Affine(cos, sin, 0, -sin, cos, 0);
  }

  static Affine shearX(double slope) {
    return new Affine(1, slope, 0, 0, 1, 0);
  }

  static Affine shearY(double slope) {
    return new Affine(1, 0, 0, slope, 1, 0);
  }

  static Affine zoom(double factor) {
    return new Affine(1 / factor, 0, 0, 0, 1 / factor, 0);
  }

  /** Returns what this and then the next do to an image. */
  Affine then(Affine next) {
    return new Affine(
        xx * next.xx + xy * next.yx,
        xx * next.xy + xy * next.yy,
        xx * next.x0 + xy * next.y0 + x0,
        yx * next.xx + yy * next.yx,
        yx * next.xy + yy * next.yy,
        yx * next.x0 + yy * next.y0 + y0);
  }

  /** Returns the same about an image's centre, and not its corner. */
  Affine aboutCentreOf(Canvas image) {
    double x = image.width / 2.0;
    double y = image.height / 2.0;
    return shift(-x, -y).then(this).then(shift(x, y));
  }
}
