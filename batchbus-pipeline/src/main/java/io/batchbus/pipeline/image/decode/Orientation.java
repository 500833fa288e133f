package io.batchbus.pipeline.image.decode;

import io.batchbus.pipeline.storage.ReadBuffer;

/** Maps an upright pixel to the stored one: swap the axes if transposed, and then mirror. */
public record Orientation(boolean transposed, boolean mirrorsX, boolean mirrorsY) {
  static final Orientation UPRIGHT = new Orientation(false, false, false);

  private static final String EXIF_PREFIX = "Exif\0\0";
  private static final int ORIENTATION_TAG = 0x112;
  private static final int ENTRY_BYTES = 12;

  /** Takes the value of the tag, as TIFF and EXIF number it. */
  public static Orientation of(long tag) {
    if (tag < 2 || tag > 8) {
      return UPRIGHT;
    }
    return new Orientation(
        tag >= 5, tag == 2 || tag == 3 || tag >= 7, tag == 3 || tag == 4 || tag == 6 || tag == 7);
  }

  /** Damaged metadata does not spoil a picture: it then counts as upright. */
  static Orientation fromExif(FileBytes exif) {
    int prefix = exif.has(0, EXIF_PREFIX) ? EXIF_PREFIX.length() : 0;
    FileBytes tiff = exif.slice(prefix, exif.size() - prefix);
    try {
      long directory = number(tiff, 4, 4);
      for (long i = 0; i < number(tiff, directory, 2); i++) {
        long entry = directory + 2 + i * ENTRY_BYTES;
        if (number(tiff, entry, 2) == ORIENTATION_TAG) {
          boolean isLong = number(tiff, entry + 2, 2) == 4;
          return of(number(tiff, entry + 8, isLong ? 4 : 2));
        }
      }
      return UPRIGHT;
    } catch (IndexOutOfBoundsException e) {
      return UPRIGHT;
    }
  }

  private static long number(FileBytes tiff, long at, int bytes) {
    return tiff.has(0, "II") ? tiff.littleEndian(at, bytes) : tiff.bigEndian(at, bytes);
  }

  /** Returns where a region of the upright picture lies in a stored image of that size. */
  public Region toStored(Region upright, int storedWidth, int storedHeight) {
    Region r = transposed ? upright.transposed() : upright;
    return new Region(
        mirrorsX ? storedWidth - r.left() - r.width() : r.left(),
        mirrorsY ? storedHeight - r.top() - r.height() : r.top(),
        r.width(),
        r.height());
  }

  public Pixels turnUpright(Pixels stored, ReadBuffer scratch) {
    if (equals(UPRIGHT)) {
      return stored;
    }
    Pixels upright =
        transposed
            ? Pixels.in(scratch, stored.height(), stored.width())
            : Pixels.in(scratch, stored.width(), stored.height());
    for (int y = 0; y < upright.height(); y++) {
      for (int x = 0; x < upright.width(); x++) {
        int across = transposed ? y : x;
        int down = transposed ? x : y;
        upright.set(
            x,
            y,
            stored.get(
                mirrorsX ? stored.width() - 1 - across : across,
                mirrorsY ? stored.height() - 1 - down : down));
      }
    }
    return upright;
  }
}
