package io.batchbus.pipeline.storage;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.batchbus.BatchbusException;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.EOFException;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.MemorySegment;
import java.net.ConnectException;
import java.net.NoRouteToHostException;
import java.net.SocketTimeoutException;
import java.net.UnknownHostException;
import java.nio.file.NoSuchFileException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.ServiceLoader;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import java.util.regex.Pattern;

/** Reads and lists files by path or URL, and retries a remote store's transient failures. */
public final class Storage {
  public static final String IN_ARCHIVE = "zip://";

  private static final Pattern URL = Pattern.compile("[A-Za-z][A-Za-z0-9+]{1,15}://");
  private static final ThreadLocal<byte[]> CHUNKS =
      ThreadLocal.withInitial(() -> new byte[1 << 17]);
  private static final int MAX_LISTED = 50_000_000;
  private static final int READS_OF_A_CHANGING_FILE = 3;

  /** Makes the store for some URLs, in a module that is loaded only when they turn up. */
  public interface Provider {
    String scheme();

    Store open(Duration timeout);
  }

  final LongAdder bytes;
  final RetryPolicy retries;

  private final LongAdder requests;
  private final LocalStore local = new LocalStore();
  private final Map<String, Store> stores;
  private volatile Optional<Store> archive = Optional.empty();
  private volatile boolean isArchiveOnNetwork;
  private final CompletableFuture<Void> closed = new CompletableFuture<>();

  /** It gives up on a request that has made no progress for that long. */
  public Storage(Duration stallTimeout, Consumer<String> warn) {
    this(
        new RetryPolicy(stallTimeout, warn),
        new ConcurrentHashMap<>(),
        new LongAdder(),
        new LongAdder());
  }

  private Storage(
      RetryPolicy retries, Map<String, Store> stores, LongAdder requests, LongAdder bytes) {
    this.stores = stores;
    this.retries = retries;
    this.requests = requests;
    this.bytes = bytes;
  }

  /** Returns one that counts with this one, and may give up sooner. */
  public Storage atMost(Duration limit) {
    return new Storage(retries.atMost(limit), new ConcurrentHashMap<>(), requests, bytes);
  }

  /** Returns one with the same logins and commits, and without the mounted archive. */
  public Storage forAnotherSource() {
    return new Storage(retries, stores, new LongAdder(), new LongAdder());
  }

  /** Returns whether a failure is that of a whole host. */
  public static boolean isUnreachable(IOException failure) {
    return failure instanceof ConnectException
        || failure instanceof NoRouteToHostException
        || failure instanceof SocketTimeoutException
        || failure.getCause() instanceof UnknownHostException;
  }

  public static boolean isRemote(String name) {
    return URL.matcher(name).lookingAt();
  }

  /** Returns whether the files under a name can be listed, which a web server's cannot. */
  public static boolean canList(String name) {
    return !name.matches("(?is)https?://.*");
  }

  public static boolean isInArchive(String name) {
    return name.startsWith(IN_ARCHIVE);
  }

  /** Has that store answer for the names that start with {@link #IN_ARCHIVE}. */
  public void mount(Store members, boolean isOnNetwork) {
    archive = Optional.of(members);
    isArchiveOnNetwork = isOnNetwork;
  }

  /** Returns whether reading it waits for another machine, which a local archive does not. */
  public boolean isOnNetwork(String name) {
    return isInArchive(name) ? isArchiveOnNetwork : isRemote(name);
  }

  /** Returns the store to send one request to, and counts that request. */
  Store request(String name) {
    if (!isRemote(name)) {
      return local;
    }
    if (isInArchive(name) && archive.isPresent()) {
      return archive.get();
    }
    requests.increment();
    return stores.computeIfAbsent(
        name.substring(0, name.indexOf(':')).toLowerCase(Locale.ROOT), this::open);
  }

  private Store open(String scheme) {
    // The JDK would keep only five connections to a host alive, and has no other way to be told.
    System.getProperties().putIfAbsent("http.maxConnections", "1024");
    Duration timeout = retries.silence;
    if (scheme.equals("http") || scheme.equals("https")) {
      return new HttpStore(timeout);
    }
    if (scheme.equals("hf")) {
      return new HubStore(timeout);
    }
    for (Provider provider : ServiceLoader.load(Provider.class)) {
      if (provider.scheme().equals(scheme)) {
        return provider.open(timeout);
      }
    }
    throw new BatchbusException(
        scheme.equals("s3")
            ? "s3:// needs the module io.batchbus:batchbus-s3. Add it to the class path"
            : "%s:// is not supported. Use a path, s3://, hf://, http:// or https://"
                .formatted(scheme));
  }

  public Blob stat(String name) throws NoSuchFileException {
    return retry(name, () -> request(name).stat(name));
  }

  /** Returns whether a folder exists. In a bucket, that is whether any name starts with it. */
  public boolean hasFolder(String folder) {
    if (!isRemote(folder)) {
      return new File(folder).isDirectory();
    }
    String prefix = folder.replaceFirst("/*$", "/");
    try {
      return canList(prefix)
          && !retry(prefix, () -> request(prefix).list(prefix, "")).blobs().isEmpty();
    } catch (NoSuchFileException e) {
      return false;
    }
  }

  /** Asks once for the start of a file, and returns whether its store has a final answer. */
  public boolean answers(String name) {
    try (InputStream body = request(name).open(name, 0, -1).content()) {
      int enough = (int) MinimumRate.bytesIn(retries.silence);
      new MinimumRate(body, retries.silence).readNBytes(enough);
      return true;
    } catch (NoSuchFileException | BatchbusException e) {
      return true;
    } catch (IOException e) {
      return false;
    }
  }

  /** Returns whether each revision that it has read still stands for the same commit. */
  public boolean isCurrent() {
    try {
      for (Map.Entry<String, Store> each : stores.entrySet()) {
        if (!retry(each.getKey() + "://", each.getValue()::isCurrent)) {
          return false;
        }
      }
      return true;
    } catch (NoSuchFileException e) {
      return false;
    }
  }

  /** Returns whether a request is waiting because its store has asked for that. */
  public boolean isThrottled() {
    return retries.isThrottled();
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
        if (attempt == READS_OF_A_CHANGING_FILE) {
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

  /** Asks for the current version of a sample's file. */
  public String versionOf(String name) throws BadSampleException {
    try {
      return stat(name).version();
    } catch (NoSuchFileException e) {
      throw missing(e);
    }
  }

  private static BadSampleException missing(IOException e) {
    String reason = e instanceof NoSuchFileException known ? known.getReason() : e.getMessage();
    return new BadSampleException(Objects.requireNonNullElse(reason, "it does not exist"), e);
  }

  /** Returns what starts with that prefix, down to that depth on a file system, sorted by name. */
  public List<Blob> list(String prefix, int depth) {
    List<Blob> found = new ArrayList<>();
    try {
      if (isRemote(prefix)) {
        String token = "";
        do {
          String from = token;
          Store.ListingPage page = retry(prefix, () -> request(prefix).list(prefix, from));
          found.addAll(page.blobs());
          token = page.next();
        } while (!token.isEmpty() && found.size() <= MAX_LISTED);
      } else {
        found.addAll(retry(prefix, () -> local.walk(prefix, depth)));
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

  private <T> T retry(String name, RetryPolicy.Attempt<T> attempt) throws NoSuchFileException {
    return retries.of(name).run(attempt);
  }

  /** Has that run when its stream ends, to stop work in the background. */
  public void onClose(Runnable stop) {
    var _ = closed.thenRun(stop);
  }

  public void close() {
    closed.complete(null);
  }

  /** Returns the requests to other machines, and the bytes that they brought. */
  public Map<String, Long> counters() {
    return Map.of("requests", requests.sum(), "fetched_bytes", bytes.sum());
  }
}
