package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * URLs from all over the web. Some hosts are always down, which makes only their samples bad. Such
 * a host is asked again in the background, so that no epoch waits for it twice. Its samples come
 * back once it answers.
 */
public final class WebCrawl {
  private static final int MIN_HOSTS = 4;
  private static final Duration TIMEOUT = Duration.ofSeconds(10);
  private static final long FIRST_PROBE_MS = 1000;
  private static final long LONGEST_PROBE_WAIT_MS = Duration.ofMinutes(30).toMillis();
  private static final int PROBES_AT_ONCE = 16;
  private static final int URLS_PER_OUTAGE = 8;

  interface StorageCall<T> {
    T to(Storage storage) throws BadSampleException;
  }

  private static final class Outage {
    final CompletableFuture<Void> end = new CompletableFuture<>();

    /** They are tried in turn, since one of them may fail for ever. */
    final List<String> urls = new CopyOnWriteArrayList<>();

    /** Set if no connection can be made, so that the host's other samples need not try. */
    volatile @Nullable String unreachable;
  }

  private final Storage patient;
  private final Storage storage;
  private final Map<String, Outage> outages = new ConcurrentHashMap<>();
  private final ScheduledThreadPoolExecutor probes =
      new ScheduledThreadPoolExecutor(
          PROBES_AT_ONCE, Thread.ofPlatform().name("batchbus-probe").daemon().factory());

  private WebCrawl(Storage storage) {
    patient = storage;
    this.storage = storage.atMost(TIMEOUT);
    storage.onClose(probes::shutdownNow);
    probes.setRejectedExecutionHandler(new ThreadPoolExecutor.DiscardPolicy());
  }

  static Optional<WebCrawl> of(List<String> names, Storage storage) {
    long hosts =
        names.stream()
            .filter(name -> name.startsWith("http"))
            .map(WebCrawl::hostOf)
            .distinct()
            .limit(MIN_HOSTS)
            .count();
    return hosts == MIN_HOSTS ? Optional.of(new WebCrawl(storage)) : Optional.empty();
  }

  private static String hostOf(String url) {
    int end = url.indexOf('/', url.indexOf("//") + 2);
    return Blob.shown(end < 0 ? url : url.substring(0, end));
  }

  <T> T ask(String url, StorageCall<T> request) throws BadSampleException {
    if (Storage.canList(url)) {
      return request.to(patient); // A bucket among the URLs is no part of the crawl.
    }
    Outage known = outages.get(hostOf(url));
    if (known != null && known.unreachable != null) {
      throw new BadSampleException("its host is down: " + known.unreachable, null, known.end);
    }
    try {
      return request.to(storage);
    } catch (BatchbusException e) {
      ProcessLimits.throwIfReached(e);
      String reason = String.valueOf(e.getMessage());
      throw e.getCause() instanceof IOException failure
          ? new BadSampleException(reason, e, outageOf(url, failure).end)
          : new BadSampleException(reason, e);
    }
  }

  private synchronized Outage outageOf(String url, IOException failure) {
    Outage outage = outages.computeIfAbsent(hostOf(url), _ -> new Outage());
    if (Storage.isUnreachable(failure)) {
      outage.unreachable = String.valueOf(failure.getMessage());
    }
    if (outage.urls.size() < URLS_PER_OUTAGE) {
      outage.urls.add(url);
      if (outage.urls.size() == 1) {
        probeAfter(FIRST_PROBE_MS, outage, 0);
      }
    }
    return outage;
  }

  private void probeAfter(long waitMs, Outage outage, int turn) {
    Runnable probe =
        () -> {
          String url = outage.urls.get(turn % outage.urls.size());
          if (storage.answers(url)) {
            outages.remove(hostOf(url));
            outage.end.complete(null);
          } else {
            probeAfter(Math.min(LONGEST_PROBE_WAIT_MS, 2 * waitMs), outage, turn + 1);
          }
        };
    var _ = probes.schedule(probe, waitMs, TimeUnit.MILLISECONDS);
  }
}
