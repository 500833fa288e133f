package io.batchbus.pipeline.storage;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.batchbus.BatchbusException;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.MemorySegment;
import java.net.ConnectException;
import java.net.SocketTimeoutException;
import java.net.UnknownHostException;
import java.nio.file.AccessDeniedException;
import java.nio.file.NoSuchFileException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.ServiceLoader;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAdder;
import java.util.regex.Pattern;

/** Reaches files by path or URL, and keeps trying through a store's passing failures. */
public final class Storage {
  private static final Pattern URL = Pattern.compile("[A-Za-z][A-Za-z0-9+]{1,15}://");
  private static final ThreadLocal<byte[]> CHUNKS =
      ThreadLocal.withInitial(() -> new byte[1 << 17]);
  private static final int MAX_LISTED = 50_000_000;
  private static final int ATTEMPTS_AT_LEAST = 3;
  private static final Duration MAX_SILENCE = Duration.ofSeconds(20);

  /** Makes the store for some URLs, in a module that is loaded only when they turn up. */
  public interface Provider {
    String scheme();

    Store open(Duration timeout);
  }

  interface Attempt<T> {
    T run() throws IOException;
  }

  final LongAdder bytes;

  private final LongAdder requests;
  private final Duration stallTimeout;
  private final LocalStore local = new LocalStore();
  private final Map<String, Store> stores = new ConcurrentHashMap<>();

  /** It gives up on a request that has made no progress for that long. */
  public Storage(Duration stallTimeout) {
    this(stallTimeout, new LongAdder(), new LongAdder());
  }

  private Storage(Duration stallTimeout, LongAdder requests, LongAdder bytes) {
    this.stallTimeout = stallTimeout;
    this.requests = requests;
    this.bytes = bytes;
  }

  /** Returns one that counts with this one, and may give up sooner. */
  public Storage atMost(Duration limit) {
    return new Storage(Collections.min(List.of(stallTimeout, limit)), requests, bytes);
  }

  /** Returns whether a failure is that of a whole host. */
  public static boolean isUnreachable(IOException failure) {
    return failure instanceof ConnectException
        || failure instanceof SocketTimeoutException
        || failure.getCause() instanceof UnknownHostException;
  }

  public static boolean isRemote(String name) {
    return URL.matcher(name).lookingAt();
  }

  Store storeOf(String name) {
    if (!isRemote(name)) {
      return local;
    }
    return stores.computeIfAbsent(
        name.substring(0, name.indexOf(':')).toLowerCase(Locale.ROOT), this::open);
  }

  private Store open(String scheme) {
    // The JDK would keep only five connections to a host alive, and has no other way to be told.
    System.getProperties().putIfAbsent("http.maxConnections", "1024");
    Duration timeout =
        Collections.min(List.of(MAX_SILENCE, stallTimeout.dividedBy(ATTEMPTS_AT_LEAST)));
    if (scheme.equals("http") || scheme.equals("https")) {
      return new HttpStore(timeout);
    }
    for (Provider provider : ServiceLoader.load(Provider.class)) {
      if (provider.scheme().equals(scheme)) {
        return provider.open(timeout);
      }
    }
    throw new BatchbusException(
        scheme.equals("s3")
            ? "s3:// needs the module io.batchbus:batchbus-s3. Add it to the class path"
            : "%s:// is not supported. Use a path, s3://, http:// or https://".formatted(scheme));
  }

  public Blob stat(String name) throws NoSuchFileException {
    return request(name, new Backoff(), () -> storeOf(name).stat(name));
  }

  /** Reads a range of that very version; to its end, for -1. */
  public InputStream open(Blob blob, long from, long to) {
    return new Download(this, blob.name(), blob, from, to);
  }

  public byte[] read(Blob blob, long from, int count) throws IOException {
    byte[] content = new byte[count];
    try (InputStream input = open(blob, from, from + count)) {
      if (input.readNBytes(content, 0, count) < count) {
        throw new EOFException("it is cut off");
      }
    }
    return content;
  }

  /** Reads all of whichever version is there, as the part with that name. */
  public StoredSample read(String name, String part, ReadBuffer buffer) throws BadSampleException {
    for (int attempt = 1; ; attempt++) {
      try (Download download = new Download(this, name, null, 0, -1)) {
        Blob blob = download.start();
        LocalFiles.requireSane(blob.size());
        MemorySegment content =
            blob.size() >= 0
                ? fill(buffer.take(blob.size()).asSlice(0, blob.size()), download)
                : MemorySegment.ofArray(download.readNBytes(LocalFiles.MAX_BYTES + 1));
        LocalFiles.requireSane(content.byteSize());
        return new StoredSample(Map.of(part, content), blob.version());
      } catch (IOException e) {
        throw missing(e);
      } catch (Download.Changed e) {
        if (attempt == ATTEMPTS_AT_LEAST) {
          throw new BadSampleException("it keeps changing", e);
        }
      }
    }
  }

  private static MemorySegment fill(MemorySegment target, InputStream input) throws IOException {
    byte[] chunk = CHUNKS.get();
    long at = 0;
    for (int count; (count = input.read(chunk)) >= 0; at += count) {
      MemorySegment.copy(chunk, 0, target, JAVA_BYTE, at, count);
    }
    return target;
  }

  public static BadSampleException missing(IOException e) {
    String reason = e instanceof NoSuchFileException known ? known.getReason() : e.getMessage();
    return new BadSampleException(Objects.requireNonNullElse(reason, "it does not exist"), e);
  }

  /** Returns what starts with that prefix, down to that depth on a file system, sorted by name. */
  public List<Blob> list(String prefix, int depth) {
    List<Blob> found = new ArrayList<>();
    try {
      if (!isRemote(prefix)) {
        found.addAll(request(prefix, new Backoff(), () -> local.walk(prefix, depth)));
      }
      for (String token = ""; isRemote(prefix) && found.size() <= MAX_LISTED; ) {
        String from = token;
        Store.Page page = request(prefix, new Backoff(), () -> storeOf(prefix).list(prefix, from));
        found.addAll(page.blobs());
        token = page.next();
        if (token.isEmpty()) {
          break;
        }
      }
    } catch (NoSuchFileException e) {
      throw new BatchbusException(
          "%s does not exist. Check the name".formatted(Printable.of(prefix)), e);
    }
    if (found.size() > MAX_LISTED) {
      throw new BatchbusException(
          "%s has over %s files. Pack them into shards"
              .formatted(Printable.of(prefix), Units.count(MAX_LISTED)));
    }
    found.sort(Comparator.comparing(Blob::name));
    return found;
  }

  <T> T request(String name, Backoff backoff, Attempt<T> attempt) throws NoSuchFileException {
    while (true) {
      try {
        requests.add(isRemote(name) ? 1 : 0);
        return attempt.run();
      } catch (NoSuchFileException e) {
        throw e;
      } catch (IOException e) {
        backoff.after(name, e);
      }
    }
  }

  /** Returns the requests to other machines, and the bytes that they brought. */
  public Map<String, Long> counters() {
    return Map.of("requests", requests.sum(), "fetched_bytes", bytes.sum());
  }

  /** The waits between the attempts at one thing. They grow, and are spread by chance. */
  final class Backoff {
    private static final long FIRST_MS = 20;
    private static final long LONGEST_MS = 5000;

    private final long startNs = System.nanoTime();
    private long waitMs = FIRST_MS;

    void after(String name, IOException failure) {
      String shown = Printable.of(Blob.shown(name));
      String why =
          Printable.of(
              failure instanceof AccessDeniedException
                  ? "this user may not read " + failure.getMessage()
                  : Objects.requireNonNullElse(failure.getMessage(), failure.toString())
                      .replace(name, shown));
      if (!isRemote(name)) {
        throw new BatchbusException("cannot read %s: %s".formatted(shown, why), failure);
      }
      if (System.nanoTime() - startNs >= stallTimeout.toNanos()) {
        throw new BatchbusException(
            "cannot read %s, after trying for %s: %s. Check the store, or raise --stall-timeout"
                .formatted(shown, Units.seconds(stallTimeout), why),
            failure);
      }
      try {
        Thread.sleep(ThreadLocalRandom.current().nextLong(waitMs / 2, waitMs));
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw new BatchbusException("interrupted while reading " + shown, e);
      }
      waitMs = Math.min(LONGEST_MS, 2 * waitMs);
    }
  }
}
