package io.batchbus.pipeline.storage;

import io.batchbus.text.Printable;

/**
 * A file or an object, as it was at one moment.
 *
 * @param name an absolute path, or a URL
 * @param size -1 if its server does not tell
 * @param version changes whenever its content does
 */
public record Blob(String name, long size, String version) {
  /** Returns the name without the password or the signature that a URL may hold. */
  public static String shown(String name) {
    return name.matches("(?is)https?://.*")
        ? name.replaceFirst("(?s)\\?.*", "").replaceFirst("//[^/]*@", "//")
        : name;
  }

  @Override
  public String toString() {
    return Printable.of(shown(name));
  }
}
