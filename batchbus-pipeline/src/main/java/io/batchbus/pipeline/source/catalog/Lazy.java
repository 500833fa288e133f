package io.batchbus.pipeline.source.catalog;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;

/** Computes a value on first use. Other threads that need it meanwhile wait. */
public final class Lazy {
  private Lazy() {}

  public static <T> Supplier<T> of(Supplier<T> factory) {
    Map<Boolean, T> made = new ConcurrentHashMap<>(1);
    return () -> made.computeIfAbsent(true, _ -> factory.get());
  }
}
