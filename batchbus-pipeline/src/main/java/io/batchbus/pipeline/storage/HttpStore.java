package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.net.URISyntaxException;
import java.net.UnknownHostException;
import java.nio.file.NoSuchFileException;
import java.security.GeneralSecurityException;
import java.time.Duration;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.SSLHandshakeException;
import org.jspecify.annotations.Nullable;

/** Reads from web servers. */
final class HttpStore implements Store {
  private static final Pattern RANGE = Pattern.compile("bytes (\\d{1,18})-\\d+/(\\d{1,18}|\\*)");
  private static final Set<Integer> TRANSIENT = Set.of(408, 425, 429);
  private static final Set<Integer> REDIRECTS = Set.of(301, 302, 303, 307, 308);
  private static final int MAX_REDIRECTS = 10;

  private final int timeoutMs;

  HttpStore(Duration timeout) {
    timeoutMs = (int) timeout.toMillis();
  }

  /** Not by HEAD, for which a signed URL is not valid. */
  @Override
  public Blob stat(String name) throws IOException {
    Body body = open(name, 0, 1);
    body.content().close();
    return body.blob();
  }

  @Override
  public Body open(String name, long from, long to) throws IOException {
    String range = from > 0 || to >= 0 ? "bytes=" + from + "-" + (to < 0 ? "" : to - 1) : null;
    HttpURLConnection connection = connect(name, range);
    int status = statusOf(connection, name);
    for (int hops = 0; REDIRECTS.contains(status) && hops < MAX_REDIRECTS; hops++) {
      connection = connect(targetOf(connection), range); // The JDK follows none from http to https.
      status = statusOf(connection, name);
    }
    if (status == 416 && from == 0) {
      return new Body(new Blob(name, 0, "empty"), 0, InputStream.nullInputStream());
    }
    if (status != 200 && status != 206) {
      connection.disconnect();
      throw error(name, status);
    }
    Matcher given = RANGE.matcher(String.valueOf(connection.getHeaderField("Content-Range")));
    boolean isPart = status == 206 && given.matches();
    long size =
        !isPart
            ? connection.getContentLengthLong()
            : given.group(2).equals("*") ? -1 : Long.parseLong(given.group(2));
    String mark =
        Objects.requireNonNullElse(
            connection.getHeaderField("ETag"), connection.getLastModified() + "/" + size);
    return new Body(
        new Blob(name, size, mark),
        isPart ? Long.parseLong(given.group(1)) : 0,
        connection.getInputStream());
  }

  private static String targetOf(HttpURLConnection redirect) throws IOException {
    redirect.getInputStream().close();
    try {
      String target =
          redirect
              .getURL()
              .toURI()
              .resolve(String.valueOf(redirect.getHeaderField("Location")).replace(" ", "%20"))
              .toString();
      if (target.matches("(?is)https?://.*")) {
        return target;
      }
    } catch (URISyntaxException | IllegalArgumentException e) {
      // It is reported below.
    }
    throw new NoSuchFileException("", null, "it redirects to no web address");
  }

  private HttpURLConnection connect(String name, @Nullable String range) throws IOException {
    try {
      URI address = new URI(new URI(name.replace(" ", "%20")).toASCIIString());
      if (address.getHost() == null) {
        throw new URISyntaxException(name, "it has no host");
      }
      HttpURLConnection connection = (HttpURLConnection) address.toURL().openConnection();
      connection.setConnectTimeout(timeoutMs);
      connection.setReadTimeout(timeoutMs);
      connection.setRequestProperty("Accept", "*/*");
      connection.setInstanceFollowRedirects(false);
      if (range != null) {
        connection.setRequestProperty("Range", range);
      }
      return connection;
    } catch (URISyntaxException e) {
      throw new NoSuchFileException(Blob.shown(name), null, "it is not a URL: " + e.getReason());
    }
  }

  private static int statusOf(HttpURLConnection connection, String name) throws IOException {
    try {
      return connection.getResponseCode();
    } catch (UnknownHostException e) {
      throw new IOException("its host is unknown", e);
    } catch (SSLHandshakeException e) {
      if (e.getCause() instanceof GeneralSecurityException) {
        throw new BatchbusException(
            "the certificate of %s is not trusted. Add it to Java's trust store"
                .formatted(Printable.of(Blob.shown(name))),
            e);
      }
      throw e;
    }
  }

  private static IOException error(String name, int status) {
    if (status == 404 || status == 410) {
      return new NoSuchFileException(Blob.shown(name), null, "the server answers " + status);
    }
    if (status >= 500 || TRANSIENT.contains(status)) {
      return new IOException("the server answers " + status);
    }
    throw new BatchbusException(
        "the server of %s answers %d. Check the URL, and that it needs no login"
            .formatted(Printable.of(Blob.shown(name)), status));
  }

  @Override
  public ListingPage list(String prefix, String token) {
    throw new BatchbusException(
        "a web server cannot be listed. Name the files, as in shard-{000..099}.tar, or a manifest of them");
  }
}
