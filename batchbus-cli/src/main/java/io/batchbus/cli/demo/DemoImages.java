package io.batchbus.cli.demo;

import java.awt.Color;
import java.awt.GradientPaint;
import java.awt.Graphics2D;
import java.awt.Polygon;
import java.awt.image.BufferedImage;
import java.awt.image.DataBufferByte;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import javax.imageio.ImageIO;

/** Draws a labelled set of JPEGs: shapes, with enough grain to decode as slowly as photos do. */
final class DemoImages {
  static final List<String> CLASSES = List.of("triangle", "square", "pentagon", "hexagon");
  static final int WIDTH = 500;
  static final int HEIGHT = 375;

  private static final int GRAIN = 24;

  private DemoImages() {}

  static void draw(Path root, int count) {
    IntStream.range(0, count).parallel().forEach(number -> write(root, number));
  }

  private static void write(Path root, int number) {
    int label = number % CLASSES.size();
    try {
      Path folder = Files.createDirectories(root.resolve(CLASSES.get(label)));
      ImageIO.write(
          picture(label + 3, new SplittableRandom(number)),
          "jpeg",
          folder.resolve(number + ".jpg").toFile());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static BufferedImage picture(int corners, SplittableRandom random) {
    BufferedImage image = new BufferedImage(WIDTH, HEIGHT, BufferedImage.TYPE_3BYTE_BGR);
    Graphics2D canvas = image.createGraphics();
    canvas.setPaint(
        new GradientPaint(0, 0, colour(random, 0.5f), WIDTH, HEIGHT, colour(random, 0.3f)));
    canvas.fillRect(0, 0, WIDTH, HEIGHT);
    Polygon shape = new Polygon();
    double radius = random.nextDouble(70, 150);
    double turn = random.nextDouble(2 * Math.PI);
    for (int corner = 0; corner < corners; corner++) {
      double angle = turn + 2 * Math.PI * corner / corners;
      shape.addPoint((int) (radius * Math.cos(angle)), (int) (radius * Math.sin(angle)));
    }
    shape.translate(random.nextInt(150, WIDTH - 150), random.nextInt(150, HEIGHT - 150));
    canvas.setPaint(colour(random, 0.9f));
    canvas.fill(shape);
    canvas.dispose();
    byte[] levels = ((DataBufferByte) image.getRaster().getDataBuffer()).getData();
    for (int pixel = 0; pixel < levels.length; pixel += 3) {
      int grain = random.nextInt(-GRAIN, GRAIN);
      for (int i = pixel; i < pixel + 3; i++) {
        levels[i] = (byte) Math.clamp(Byte.toUnsignedLong(levels[i]) + grain, 0, 255);
      }
    }
    return image;
  }

  private static Color colour(SplittableRandom random, float brightness) {
    return Color.getHSBColor(random.nextFloat(), 0.6f, brightness);
  }
}
