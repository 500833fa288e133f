package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.SocketTimeoutException;
import java.net.URI;
import java.net.URISyntaxException;
import java.net.UnknownHostException;
import java.nio.file.NoSuchFileException;
import java.security.GeneralSecurityException;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import javax.net.ssl.SSLHandshakeException;
import org.apache.commons.io.IOUtils;

/** A web server's answer to one request, whose body has not been read yet. */
final class HttpCall {
  private static final Pattern RANGE = Pattern.compile("bytes (\\d{1,18})-\\d+/(\\d{1,18}|\\*)");
  private static final Set<Integer> TRANSIENT = Set.of(408, 425, 429);
  private static final Set<Integer> REDIRECTS = Set.of(301, 302, 303, 307, 308);
  private static final int MAX_REDIRECTS = 10;

  /**
   * How to ask.
   *
   * @param headers gives those for each address on the way, so that a login stays with its host
   */
  record Request(String method, Function<URI, Map<String, String>> headers, Duration timeout) {}

  final URI address;
  final int status;

  private final HttpURLConnection connection;

  private HttpCall(Request request, URI address) throws IOException {

    this.address = address;
    connection = (HttpURLConnection) address.toURL().openConnection();
    connection.setRequestMethod(request.method);
    connection.setConnectTimeout((int) request.timeout.toMillis());
    connection.setReadTimeout((int) request.timeout.toMillis());
    connection.setRequestProperty("Accept", "*/*");
    connection.setInstanceFollowRedirects(false); // The JDK follows none from http to https.
    request.headers.apply(address).forEach(connection::setRequestProperty);
    status = statusWithin(request.timeout.multipliedBy(2));
  }

  /** Follows every redirect. */
  static HttpCall send(Request request, URI address) throws IOException {
    return send(request, address, _ -> true);
  }

  static HttpCall send(Request request, URI address, Predicate<URI> follows) throws IOException {
    HttpCall call = new HttpCall(request, address);
    for (int hops = 0; hops < MAX_REDIRECTS && call.isRedirect(); hops++) {
      call.discard();
      if (!follows.test(call.target())) {
        break;
      }
      call = new HttpCall(request, call.target());
    }
    return call;
  }

  static URI addressOf(String url) throws NoSuchFileException {
    try {
      URI address = new URI(new URI(url.replace(" ", "%20")).toASCIIString());
      if (address.getHost() == null) {
        throw new URISyntaxException(url, "it has no host");
      }
      return address;
    } catch (URISyntaxException e) {
      throw new NoSuchFileException(Blob.shown(url), null, "it is not a URL: " + e.getReason());
    }
  }

  /** Returns the header that asks for those bytes; none for all of them. */
  static Map<String, String> range(long from, long to) {
    return from > 0 || to >= 0
        ? Map.of("Range", "bytes=" + from + "-" + (to < 0 ? "" : to - 1))
        : Map.of();
  }

  /** The socket's timeout would not end headers that arrive byte by byte. */
  private int statusWithin(Duration limit) throws IOException {
    AtomicBoolean isLate = new AtomicBoolean();
    Runnable abort =
        () -> {
          isLate.set(true);
          connection.disconnect();
        };
    Future<?> deadline =
        ForkJoinPool.commonPool().schedule(abort, limit.toMillis(), TimeUnit.MILLISECONDS);
    try {
      int answered = statusOf();
      if (deadline.cancel(false) && !isLate.get()) {
        return answered;
      }
    } catch (IOException | RuntimeException e) {
      deadline.cancel(false);
      if (!isLate.get()) {
        throw e;
      }
    }
    connection.disconnect();
    throw new SocketTimeoutException("its headers do not arrive in time");
  }

  private int statusOf() throws IOException {
    try {
      return connection.getResponseCode();
    } catch (UnknownHostException e) {
      throw new IOException("its host is unknown", e);
    } catch (SSLHandshakeException e) {
      if (e.getCause() instanceof GeneralSecurityException untrusted) {
        throw new BatchbusException(
            "the certificate of %s is not trusted. Add it to Java's trust store"
                .formatted(Printable.of(Blob.shown(address.toString()))),
            untrusted);
      }
      throw e;
    }
  }

  Optional<String> header(String name) {
    return Optional.ofNullable(connection.getHeaderField(name));
  }

  /** Returns all values of a header that may be sent several times. */
  String listHeader(String name) {
    return connection.getHeaderFields().entrySet().stream()
        .filter(header -> name.equalsIgnoreCase(header.getKey()))
        .flatMap(header -> header.getValue().stream())
        .collect(Collectors.joining(", "));
  }

  boolean isRedirect() {
    return REDIRECTS.contains(status);
  }

  /** Returns where a redirect leads. */
  URI target() throws NoSuchFileException {
    try {
      String target =
          address.resolve(header("Location").orElse("-:").replace(" ", "%20")).toString();
      if (target.matches("(?is)https?://.*")) {
        return addressOf(target);
      }
    } catch (IllegalArgumentException e) {
      // It is reported below.
    }
    throw new NoSuchFileException("", null, "it redirects to no web address");
  }

  boolean hasContent() {
    return status == 200 || status == 206;
  }

  boolean isTransient() {
    return status >= 500 || TRANSIENT.contains(status);
  }

  /** Returns -1 if the server does not tell. */
  long length() {
    return connection.getContentLengthLong();
  }

  InputStream content() throws IOException {
    return connection.getInputStream();
  }

  /** Returns the content as that of a file with that name. */
  Store.Body body(String name) throws IOException {
    Matcher given = RANGE.matcher(header("Content-Range").orElse(""));
    boolean isPart = status == 206 && given.matches();
    long size =
        !isPart ? length() : given.group(2).equals("*") ? -1 : Long.parseLong(given.group(2));
    String mark = header("ETag").orElseGet(() -> connection.getLastModified() + "/" + size);
    return new Store.Body(
        new Blob(name, size, mark), isPart ? Long.parseLong(given.group(1)) : 0, content());
  }

  /** Drops the body. The headers can still be read. */
  void discard() throws IOException {
    IOUtils.closeQuietly(status < 400 ? content() : connection.getErrorStream());
  }
}
