package io.batchbus.pipeline.inspect;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.awt.image.BufferedImage;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.text.Normalizer;
import java.util.List;
import java.util.Objects;

/** Draws text in the font of {@code font.txt}, since a machine may have no fonts. */
final class TextRenderer {
  static final int HEIGHT = 14;

  private static final int TOP = 3;
  private static final int ROWS = 9;

  /** Five for the glyph, and one between two glyphs. */
  private static final int COLUMNS = 6;

  private static final int GLYPHS_ACROSS = 16;

  /** ASCII from the space on. An empty line follows each row of glyphs. */
  private final List<String> font;

  TextRenderer() {
    try (InputStream file = TextRenderer.class.getResourceAsStream("font.txt")) {
      font = new String(Objects.requireNonNull(file).readAllBytes(), US_ASCII).lines().toList();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Draws as much as fits. Accents are dropped, and other non-ASCII becomes "?". */
  void draw(String text, BufferedImage place, int rgb) {
    String plain =
        Normalizer.normalize(text, Normalizer.Form.NFKD)
            .replaceAll("\\p{M}", "")
            .replaceAll("[^ -~]", "?");
    for (int x = 0; x < Math.min(place.getWidth(), plain.length() * COLUMNS); x++) {
      int glyph = plain.charAt(x / COLUMNS) - ' ';
      for (int y = 0; y < ROWS; y++) {
        String line = font.get(glyph / GLYPHS_ACROSS * (ROWS + 1) + y);
        if (line.startsWith("#", glyph % GLYPHS_ACROSS * COLUMNS + x % COLUMNS)) {
          place.setRGB(x, TOP + y, rgb);
        }
      }
    }
  }
}
