package io.batchbus.pipeline.storage;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A name of the form {@code hf://datasets/OWNER/NAME[@REVISION][/PATH]}.
 *
 * @param root the name as it was typed, up to its path
 * @param path has no slash at its start, and no escapes
 */
record HubPath(String root, Revision revision, String path) {
  private static final Pattern FORM =
      Pattern.compile(
          "((?i:hf)://datasets/(\\w[\\w.-]*/\\w[\\w.-]*)"
              + "(?:@(refs/convert/[\\w.-]+|refs/pr/\\d+|(?:[^/%]|%\\p{XDigit}{2})++))?)(?:/(.*))?",
          Pattern.DOTALL);

  /** A branch, tag or commit of a dataset. */
  record Revision(String dataset, String name) {}

  static HubPath of(String name) {
    Matcher parts = FORM.matcher(name);
    if (!parts.matches()) {
      throw new BatchbusException(
          "%s is not a dataset on the Hub. Write hf://datasets/OWNER/NAME, then @REVISION or /PATH if you need them"
              .formatted(Printable.of(name)));
    }
    String typed = Objects.requireNonNullElse(parts.group(3), "main");
    String revision =
        typed.equals("~parquet")
            ? "refs/convert/parquet"
            : URLDecoder.decode(typed.replace("+", "%2B"), UTF_8);
    return new HubPath(
        parts.group(1),
        new Revision(parts.group(2), revision),
        Objects.requireNonNullElse(parts.group(4), ""));
  }

  /** Returns the text as one segment of a URL's path. */
  static String escape(String text) {
    return URLEncoder.encode(text, UTF_8).replace("+", "%20");
  }

  /** Returns the folder that its path is in, or ends with. It is empty for the root. */
  String folder() {
    return path.substring(0, Math.max(0, path.lastIndexOf('/')));
  }
}
