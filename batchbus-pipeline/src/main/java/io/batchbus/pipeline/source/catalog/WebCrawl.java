package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;

/** URLs from all over the web. Some hosts are always dead, which makes only their samples bad. */
public final class WebCrawl {
  private static final int MIN_HOSTS = 4;
  private static final Duration TIMEOUT = Duration.ofSeconds(10);

  interface StorageCall<T> {
    T to(Storage storage) throws BadSampleException;
  }

  private final Storage storage;
  private final Map<String, String> deadHosts = new ConcurrentHashMap<>();

  private WebCrawl(Storage storage) {
    this.storage = storage.atMost(TIMEOUT);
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
    String earlierFailure = deadHosts.get(hostOf(url));
    if (earlierFailure != null) {
      throw new BadSampleException("its host has failed before: " + earlierFailure);
    }
    try {
      return request.to(storage);
    } catch (BatchbusException e) {
      if (e.getCause() instanceof IOException cause && Storage.isUnreachable(cause)) {
        deadHosts.put(hostOf(url), String.valueOf(cause.getMessage()));
      }
      throw new BadSampleException(String.valueOf(e.getMessage()), e);
    }
  }
}
