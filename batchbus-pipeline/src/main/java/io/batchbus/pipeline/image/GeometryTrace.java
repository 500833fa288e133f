package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.color.Affine;
import io.batchbus.pipeline.image.color.PixelOp;
import io.batchbus.pipeline.image.decode.Mask;
import io.batchbus.pipeline.image.geometry.Border;
import io.batchbus.pipeline.image.geometry.Geometry;
import io.batchbus.pipeline.source.catalog.Box;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/**
 * What a view does to its picture's geometry, step by step, to be done again to boxes and masks.
 */
final class GeometryTrace {
  private sealed interface Move {}

  private record Resampling(Geometry geometry) implements Move {}

  /** A step on pixels draws its warps only as it runs, and then adds them here. */
  private record Warps(List<Affine> maps, int width, int height) implements Move {}

  /** It judges boxes as a resampling that is not yet complete has placed them. */
  private record Filtering(Geometry soFar, Predicate<Box> keeps) implements Move {}

  private final List<Move> moves = new ArrayList<>();

  void clear() {
    moves.clear();
  }

  void resample(Geometry geometry) {
    moves.add(new Resampling(geometry));
  }

  /** Returns the step, which now tells of its warps. */
  PixelOp follow(PixelOp op, Geometry picture) {
    Warps warps = new Warps(new ArrayList<>(), (int) picture.width(), (int) picture.height());
    moves.add(warps);
    return (image, random) -> image.applyTraced(op, random, warps.maps()::add);
  }

  void filter(Geometry soFar, Predicate<Box> keeps) {
    moves.add(new Filtering(soFar, keeps));
  }

  /** Returns what is left of the boxes. As in torchvision, they are clipped after each move. */
  List<Box> move(List<Box> boxes) {
    List<Box> moved = new ArrayList<>(boxes);
    for (Move move : moves) {
      switch (move) {
        case Resampling(Geometry geometry) -> moved.replaceAll(geometry::place);
        case Warps warps ->
            warps
                .maps()
                .forEach(
                    map ->
                        moved.replaceAll(
                            box ->
                                box.isEmpty()
                                    ? box
                                    : warp(box, map.inverse())
                                        .clip(0, 0, warps.width(), warps.height())));
        case Filtering(Geometry soFar, Predicate<Box> keeps) ->
            moved.removeIf(box -> !keeps.test(soFar.place(box)));
      }
      moved.removeIf(Box::isEmpty);
    }
    return moved;
  }

  /** Returns the box around the moved corners. */
  private static Box warp(Box box, Affine map) {
    double x = (box.left() + box.right()) / 2;
    double y = (box.top() + box.bottom()) / 2;
    double reachX = (Math.abs(map.xx()) * box.width() + Math.abs(map.xy()) * box.height()) / 2;
    double reachY = (Math.abs(map.yx()) * box.width() + Math.abs(map.yy()) * box.height()) / 2;
    return box.at(
        map.x(x, y) - reachX, map.y(x, y) - reachY, map.x(x, y) + reachX, map.y(x, y) + reachY);
  }

  /** Moves a mask by nearest neighbour, and pads it with that value. */
  Mask move(Mask mask, int fill) {
    Mask moved = mask;
    for (Move move : moves) {
      if (move instanceof Resampling(Geometry geometry)
          && !geometry.equals(Geometry.whole(moved.width(), moved.height()))) {
        moved = resample(moved, geometry, fill);
      } else if (move instanceof Warps warps) {
        for (Affine map : warps.maps()) {
          moved = warp(moved, map, fill);
        }
      }
    }
    return moved;
  }

  private static Mask resample(Mask mask, Geometry geometry, int fill) {
    Border.Mode mode = geometry.border().mode();
    int width = (int) geometry.width();
    int height = (int) geometry.height();
    int[] columns =
        IntStream.range(0, width).map(x -> geometry.x().nearestPixel(x, mode)).toArray();
    int[] source = mask.values();
    int[] values = new int[width * height];
    for (int y = 0; y < height; y++) {
      int row = geometry.y().nearestPixel(y, mode);
      for (int x = 0, start = row * mask.width(); x < width; x++) {
        values[y * width + x] = (row | columns[x]) < 0 ? fill : source[start + columns[x]];
      }
    }
    return new Mask(values, width, height, false);
  }

  private static Mask warp(Mask mask, Affine map, int fill) {
    int width = mask.width();
    int[] values = new int[mask.values().length];
    for (int y = 0; y < mask.height(); y++) {
      for (int x = 0; x < width; x++) {
        double column = map.x(x + 0.5, y + 0.5);
        double row = map.y(x + 0.5, y + 0.5);
        boolean isInside = column >= 0 && column < width && row >= 0 && row < mask.height();
        values[y * width + x] = isInside ? mask.values()[((int) row) * width + (int) column] : fill;
      }
    }
    return new Mask(values, width, mask.height(), false);
  }
}
