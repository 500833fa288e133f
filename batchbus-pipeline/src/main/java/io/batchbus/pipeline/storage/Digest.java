package io.batchbus.pipeline.storage;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.security.DigestInputStream;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/** A short hash of content that is too long to keep or to show: 64 bits of its SHA-256. */
public final class Digest {
  private static final int BYTES = 8;

  private final MessageDigest sum = sha256();

  public static MessageDigest sha256() {
    try {
      return MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK has SHA-256", e);
    }
  }

  public static String of(Iterable<String> texts) {
    Digest digest = new Digest();
    texts.forEach(text -> digest.sum.update((text + "\0").getBytes(UTF_8)));
    return digest.finish();
  }

  /** Reads the input to its end. */
  public static String of(InputStream input) throws IOException {
    Digest digest = new Digest();
    digest.reading(input).transferTo(OutputStream.nullOutputStream());
    return digest.finish();
  }

  /** Returns that input. Whatever is read from it is added. */
  public InputStream reading(InputStream input) {
    return new DigestInputStream(input, sum);
  }

  public String finish() {
    return HexFormat.of().formatHex(sum.digest(), 0, BYTES);
  }
}
