package io.batchbus.pipeline.source.joined;

import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.storage.Storage;

/**
 * A listed source inside a {@link JoinedCatalog}. It has its own storage, raw cache and windows.
 *
 * @param name without any secret
 */
public record Member(String name, SampleFetcher fetcher, SourceVersion version, Storage storage) {
  public Catalog catalog() {
    return fetcher.catalog();
  }

  /** Returns whether a new listing would be this one. */
  boolean isCurrent() {
    return storage.isCurrent() && version.isCurrent(catalog());
  }
}
