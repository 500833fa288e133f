package io.batchbus.reader;

import io.batchbus.BatchbusException;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Base64;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.zip.Deflater;
import java.util.zip.DeflaterInputStream;
import java.util.zip.InflaterInputStream;

/**
 * Reads and writes the values of a state: one flat JSON object, which is not worth a dependency of
 * the core.
 */
record StateText(String json) {
  private static final int MAX_BYTES = 2_000_000_000;

  /** Returns bytes as a state holds them: zlib, then Base64. */
  static String pack(byte[] bytes) {
    Deflater fast = new Deflater(Deflater.BEST_SPEED);
    try (InputStream packed = new DeflaterInputStream(new ByteArrayInputStream(bytes), fast)) {
      return Base64.getEncoder().encodeToString(packed.readAllBytes());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } finally {
      fast.end();
    }
  }

  boolean has(String key) {
    return Pattern.compile("\"" + key + "\"\\s*:").matcher(json).find();
  }

  long number(String key) {
    return Long.parseLong(value(key, "(\\d{1,14})\\s*[,}]"));
  }

  String text(String key) {
    return value(key, "\"([^\"]*+)\"").replace("\\/", "/");
  }

  byte[] unpack(String key) {
    try (InputStream bytes =
        new InflaterInputStream(new ByteArrayInputStream(Base64.getDecoder().decode(text(key))))) {
      return bytes.readNBytes(MAX_BYTES);
    } catch (IOException | IllegalArgumentException e) {
      throw new BatchbusException(damaged(), e);
    }
  }

  private String value(String key, String pattern) {
    Matcher found = Pattern.compile("\"" + key + "\"\\s*:\\s*" + pattern).matcher(json);
    if (!found.find()) {
      throw new BatchbusException(damaged());
    }
    return found.group(1);
  }

  private static String damaged() {
    return "this is not a whole state from state(). Use another checkpoint";
  }
}
