package io.batchbus.pipeline.image.geometry;

/**
 * What padding shows.
 *
 * @param fill the pixel of the mode {@code CONSTANT}, with red in the lowest byte
 */
public record Border(Mode mode, int fill) {
  public static final Border BLACK = new Border(Mode.CONSTANT, 0);

  /** {@code SYMMETRIC} mirrors with the outermost pixel twice, and {@code REFLECT} with it once. */
  public enum Mode {
    CONSTANT,
    EDGE,
    REFLECT,
    SYMMETRIC;

    /** Returns the pixel of a line that shows at a place outside it. */
    long pixelAt(long place, long length) {
      return switch (this) {
        case CONSTANT -> Axis.PADDING;
        case EDGE -> Math.clamp(place, 0, length - 1);
        case REFLECT -> {
          long within = Math.floorMod(place, Math.max(1, 2 * length - 2));
          yield Math.min(within, 2 * length - 2 - within);
        }
        case SYMMETRIC -> {
          long within = Math.floorMod(place, 2 * length);
          yield Math.min(within, 2 * length - 1 - within);
        }
      };
    }
  }
}
