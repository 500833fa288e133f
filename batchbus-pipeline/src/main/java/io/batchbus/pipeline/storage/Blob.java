package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Printable;
import java.nio.file.Path;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * A file or an object, as it was at one moment.
 *
 * @param name an absolute path, or a URL
 * @param size -1 if its server does not tell
 * @param version changes whenever its content does
 */
public record Blob(String name, long size, String version) {
  private static final String GROWING = "growing from ";
  private static final Predicate<String> SIGNING =
      Pattern.compile(
              "(?i)(x-amz-.*|x-goog-.*|signature|expires|key-pair-id|policy|awsaccesskeyid|sig|se|st)=.*")
          .asMatchPredicate();

  /** Returns the name without the password or the signature that a URL may hold. */
  public static String shown(String name) {
    return name.regionMatches(true, 0, "http", 0, 4) && name.matches("(?is)https?://.*")
        ? name.replaceFirst("(?s)\\?.*", "").replaceFirst("//[^/]*@", "//")
        : name;
  }

  /** Returns the name without what changes each time that a URL is signed. */
  public static String lasting(String name) {
    int query = name.indexOf('?');
    if (query < 0 || shown(name).equals(name)) {
      return shown(name);
    }
    String rest =
        Stream.of(name.substring(query + 1).split("&", -1))
            .filter(SIGNING.negate())
            .collect(Collectors.joining("&"));
    return shown(name) + (rest.isEmpty() ? "" : "?" + rest);
  }

  /** Returns this as a file that is being appended to, and may be read although it has changed. */
  public Blob growing() {
    return new Blob(name, size, GROWING + version);
  }

  boolean isReadableAs(Blob current) {
    return version.equals(current.version)
        || (version.startsWith(GROWING) && !Storage.isRemote(name));
  }

  /** Throws if it is a local file that has changed. A remote one is checked as it is read. */
  public void requireUnchanged() throws BadSampleException {
    if (!Storage.isRemote(name) && !LocalFiles.versionOf(Path.of(name)).equals(version)) {
      throw outdated("has changed");
    }
  }

  BatchbusException outdated(String how) {
    return new BatchbusException(
        "%s %s since it was listed. Start the stream again".formatted(this, how));
  }

  @Override
  public String toString() {
    return Printable.of(shown(name));
  }
}
