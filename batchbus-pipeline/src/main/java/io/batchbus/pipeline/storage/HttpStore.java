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

/** Web servers. */
final class HttpStore implements Store {
  private static final Pattern RANGE = Pattern.compile("bytes (\\d{1,18})-\\d+/(\\d{1,18}|\\*)");
  private static final Set<Integer> TRANSIENT = Set.of(408, 425, 429, 500, 502, 503, 504);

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
    HttpURLConnection connection = connect(name);
    if (from > 0 || to >= 0) {
      connection.setRequestProperty("Range", "bytes=" + from + "-" + (to < 0 ? "" : to - 1));
    }
    int status = statusOf(connection, name);
    if (status == 416 && from == 0) {
      return new Body(new Blob(name, 0, "empty"), 0, InputStream.nullInputStream());
    }
    if (status != 200 && status != 206) {
      connection.disconnect();
      throw refusal(name, status);
    }
    Matcher range = RANGE.matcher(String.valueOf(connection.getHeaderField("Content-Range")));
    boolean isPart = status == 206 && range.matches();
    long size =
        !isPart
            ? connection.getContentLengthLong()
            : range.group(2).equals("*") ? -1 : Long.parseLong(range.group(2));
    String mark =
        Objects.requireNonNullElse(
            connection.getHeaderField("ETag"), connection.getLastModified() + "/" + size);
    return new Body(
        new Blob(name, size, mark),
        isPart ? Long.parseLong(range.group(1)) : 0,
        connection.getInputStream());
  }

  private HttpURLConnection connect(String name) throws IOException {
    try {
      URI address = new URI(new URI(name.replace(" ", "%20")).toASCIIString());
      if (address.getHost() == null) {
        throw new URISyntaxException(name, "it has no host");
      }
      HttpURLConnection connection = (HttpURLConnection) address.toURL().openConnection();
      connection.setConnectTimeout(timeoutMs);
      connection.setReadTimeout(timeoutMs);
      connection.setRequestProperty("Accept", "*/*");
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

  private static IOException refusal(String name, int status) {
    if (status == 404 || status == 410) {
      return new NoSuchFileException(Blob.shown(name), null, "the server answers " + status);
    }
    if (TRANSIENT.contains(status)) {
      return new IOException("the server answers " + status);
    }
    throw new BatchbusException(
        "the server of %s answers %d. Check the URL, and that it needs no login"
            .formatted(Printable.of(Blob.shown(name)), status));
  }

  @Override
  public Page list(String prefix, String token) {
    throw new BatchbusException(
        "a web server cannot be listed. Name the files, as in shard-{000..099}.tar, or a manifest of them");
  }
}
