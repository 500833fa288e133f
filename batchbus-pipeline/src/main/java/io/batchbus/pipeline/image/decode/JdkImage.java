package io.batchbus.pipeline.image.decode;

import io.batchbus.source.BadSampleException;
import java.awt.image.BufferedImage;
import java.awt.image.IndexColorModel;
import java.io.IOException;
import java.util.Locale;
import javax.imageio.ImageIO;
import javax.imageio.ImageReader;
import javax.imageio.metadata.IIOMetadataNode;

/** BMP and the first frame of a GIF, through the JDK's readers. */
final class JdkImage {
  private static final String GIF_METADATA = "javax_imageio_gif_image_1.0";

  private JdkImage() {}

  static StoredImage openBmp(FileBytes file) throws BadSampleException {
    ImageReader reader = reader("bmp", file);
    try {
      int width = reader.getWidth(0);
      int height = reader.getHeight(0);
      return onCanvas(reader, width, height, new Region(0, 0, width, height));
    } catch (IOException | RuntimeException e) {
      throw damaged(reader, e);
    }
  }

  static StoredImage openGif(FileBytes file) throws BadSampleException {
    ImageReader reader = reader("gif", file);
    try {
      IIOMetadataNode tree = (IIOMetadataNode) reader.getImageMetadata(0).getAsTree(GIF_METADATA);
      IIOMetadataNode frame =
          (IIOMetadataNode) tree.getElementsByTagName("ImageDescriptor").item(0);
      Region place =
          new Region(
              Integer.parseInt(frame.getAttribute("imageLeftPosition")),
              Integer.parseInt(frame.getAttribute("imageTopPosition")),
              reader.getWidth(0),
              reader.getHeight(0));
      return onCanvas(
          reader,
          Math.max((int) file.littleEndian(6, 2), place.left() + place.width()),
          Math.max((int) file.littleEndian(8, 2), place.top() + place.height()),
          place);
    } catch (IOException | RuntimeException e) {
      throw damaged(reader, e);
    }
  }

  private static ImageReader reader(String format, FileBytes file) {
    return reading(ImageIO.getImageReadersByFormatName(format).next(), file);
  }

  static ImageReader reading(ImageReader reader, FileBytes file) {
    reader.setInput(new SegmentInput(file));
    // The readers only warn of damaged data, and invent pixels.
    reader.addIIOReadWarningListener(
        (_, warning) -> {
          throw new IllegalStateException(warning);
        });
    return reader;
  }

  private static StoredImage onCanvas(ImageReader reader, int width, int height, Region place) {
    return StoredImage.ofPixels(
        width,
        height,
        Orientation.UPRIGHT,
        Pixels.bytesOf(place.width(), place.height()),
        (region, scratch) -> {
          Pixels pixels = Pixels.in(scratch, region.width(), region.height());
          try {
            return copy(reader.read(0), place, region, pixels);
          } catch (IOException | RuntimeException | OutOfMemoryError e) {
            throw damaged(reader, e);
          }
        });
  }

  private static Pixels copy(BufferedImage image, Region place, Region region, Pixels pixels) {
    int background =
        image.getColorModel() instanceof IndexColorModel palette
            ? palette.getRGB(Math.max(0, palette.getTransparentPixel()))
            : 0;
    for (int y = 0; y < region.height(); y++) {
      int down = region.top() + y - place.top();
      for (int x = 0; x < region.width(); x++) {
        int across = region.left() + x - place.left();
        boolean inside =
            across >= 0 && down >= 0 && across < place.width() && down < place.height();
        pixels.set(
            x, y, Integer.reverseBytes(inside ? rgb(image, across, down) : background) >>> 8);
      }
    }
    return pixels;
  }

  private static int rgb(BufferedImage image, int x, int y) {
    // getRGB would take grey levels for linear light, and brighten them.
    return image.getType() == BufferedImage.TYPE_BYTE_GRAY
        ? image.getRaster().getSample(x, y, 0) * 0x010101
        : image.getRGB(x, y);
  }

  static BadSampleException damaged(ImageReader reader, Throwable cause) {
    String format = reader.getOriginatingProvider().getFormatNames()[0].toUpperCase(Locale.ROOT);
    boolean explained = cause.getMessage() != null && !(cause instanceof IndexOutOfBoundsException);
    return new BadSampleException(
        "cannot decode the %s: %s"
            .formatted(format, explained ? cause.getMessage() : "it is cut off or damaged"),
        cause);
  }
}
