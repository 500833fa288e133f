package io.batchbus.pipeline.stage;

import io.batchbus.source.StepOutput;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/**
 * Passes the results of Python steps between the recipes of one source that begin with those steps.
 * The first to need a result makes it. It is kept until the others have taken it, or for a short
 * while, and whoever misses it makes it again.
 */
public final class SharedResults {
  private static final long MAX_BYTES = Math.min(128 << 20, Runtime.getRuntime().maxMemory() / 8);
  private static final long MAX_AGE_NS = Duration.ofSeconds(10).toNanos();

  /** {@code steps} stands for the input, and for all Python steps up to the result. */
  record Key(String steps, int sample, long seed) {}

  /** A value as a worker has saved it, and what the steps printed on the way. */
  record Result(MemorySegment saved, List<StepOutput> printed) {}

  /** If it is the caller's own, the caller must {@link #settle} it. */
  record Claim(Key key, boolean isOwn, Entry entry) {
    CompletableFuture<Optional<Result>> result() {
      return entry.result;
    }
  }

  static final class Entry {
    final CompletableFuture<Optional<Result>> result = new CompletableFuture<>();
    final long madeNs = System.nanoTime();
    int takers;
    long bytes;
  }

  private final Map<String, Integer> recipes = new HashMap<>();
  private final Map<Key, Entry> entries = new LinkedHashMap<>();
  private long bytes;

  synchronized void join(List<String> steps) {
    steps.forEach(each -> recipes.merge(each, 1, Integer::sum));
  }

  synchronized void leave(List<String> steps) {
    steps.forEach(each -> recipes.computeIfPresent(each, (_, n) -> n == 1 ? null : n - 1));
    List.copyOf(entries.keySet()).stream()
        .filter(key -> recipesWith(key.steps) < 2)
        .forEach(this::remove);
  }

  synchronized int recipesWith(String steps) {
    return recipes.getOrDefault(steps, 0);
  }

  /** Claims all at once, so that two recipes never wait for each other. */
  synchronized List<Claim> claim(List<Key> keys) {
    trim();
    return keys.stream().map(this::claim).toList();
  }

  private Claim claim(Key key) {
    boolean isOwn = !entries.containsKey(key);
    Entry entry = entries.computeIfAbsent(key, _ -> new Entry());
    if (++entry.takers >= recipesWith(key.steps)) {
      remove(key);
    }
    return new Claim(key, isOwn, entry);
  }

  /** Without a result, the others run the steps themselves. Only the first call counts. */
  synchronized void settle(Claim claim, Optional<Result> result) {
    Entry entry = claim.entry;
    if (entry.result.complete(result) && entry.equals(entries.get(claim.key))) {
      entry.bytes = result.map(each -> each.saved.byteSize()).orElse(0L);
      bytes += entry.bytes;
    }
  }

  private void remove(Key key) {
    Entry entry = entries.remove(key);
    bytes -= entry == null ? 0 : entry.bytes;
  }

  private void trim() {
    long nowNs = System.nanoTime();
    for (Iterator<Entry> oldest = entries.values().iterator(); oldest.hasNext(); ) {
      Entry entry = oldest.next();
      if (bytes <= MAX_BYTES && nowNs - entry.madeNs < MAX_AGE_NS) {
        return;
      }
      oldest.remove();
      bytes -= entry.bytes;
    }
  }
}
