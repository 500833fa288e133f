package io.batchbus.pipeline.image.decode;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.batchbus.pipeline.cache.SeekIndexes;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import java.awt.image.BufferedImage;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.SplittableRandom;
import java.util.stream.Stream;
import javax.imageio.ImageIO;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The Python tests compare whole images with Pillow. These tie every crop to the whole image. */
class RegionsTest {
  private final SplittableRandom random = new SplittableRandom(1);

  /** All files count as versions of one sample, so each finds the index of the one before. */
  private final SeekIndexes indexes = new SeekIndexes(() -> 1);

  @Test
  void aCropOfNoiseIsExactlyThatPartOfTheWhole(@TempDir Path folder) throws Exception {
    for (String format : List.of("jpeg", "png", "bmp", "gif", "tiff")) {
      for (int type : List.of(BufferedImage.TYPE_3BYTE_BGR, BufferedImage.TYPE_BYTE_GRAY)) {
        for (int width : List.of(1, 3, 17, 203)) {
          BufferedImage noise = new BufferedImage(width, 131, type);
          for (int i = 0; i < width * 131; i++) {
            noise.setRGB(i % width, i / width, random.nextInt());
          }
          assertTrue(ImageIO.write(noise, format, folder.resolve("noise").toFile()));
          compareCrops(folder.resolve("noise"), format.equals("jpeg") ? 400 : 5);
        }
      }
    }
    assertTrue(indexes.counters().getOrDefault("seek_index_hits", 0L) > 700);
  }

  @Test
  void aCropOfARealJpegIsExactlyThatPartOfTheWhole() throws Exception {
    String data = System.getenv("BATCHBUS_TEST_DATA");
    assumeTrue(data != null && !data.isEmpty(), "BATCHBUS_TEST_DATA is not set");
    for (String folder : List.of("photos", "formats/jpeg", "formats/exif")) {
      for (Path file : files(Path.of(data, folder))) {
        compareCrops(file, 10);
      }
    }
  }

  private static List<Path> files(Path folder) throws IOException {
    try (Stream<Path> paths = Files.walk(folder)) {
      return paths.filter(Files::isRegularFile).sorted().toList();
    }
  }

  private void compareCrops(Path file, int crops) throws BadSampleException {
    try (ImageDecoder whole = new ImageDecoder(true);
        ImageDecoder part = new ImageDecoder(true)) {
      MemorySegment bytes = LocalFiles.read(file, ReadBuffer.HEAP);
      Optional<SeekIndex> index = Optional.of(new SeekIndex(indexes, 0));
      Picture image = whole.open(bytes, Optional.empty());
      Pixels all = image.decode(new Region(0, 0, image.width(), image.height()));
      for (int i = 0; i < crops; i++) {
        int left = random.nextInt(image.width());
        int top = random.nextInt(image.height());
        Region crop =
            new Region(
                left,
                top,
                1 + random.nextInt(image.width() - left),
                1 + random.nextInt(image.height() - top));
        assertArrayEquals(
            colours(all.part(crop)),
            colours(part.open(bytes, index).decode(crop)),
            file + " " + crop);
      }
    }
  }

  private static int[] colours(Pixels pixels) {
    int[] colours = new int[pixels.width() * pixels.height()];
    for (int i = 0; i < colours.length; i++) {
      colours[i] = pixels.get(i % pixels.width(), i / pixels.width()) & 0xffffff;
    }
    return colours;
  }
}
