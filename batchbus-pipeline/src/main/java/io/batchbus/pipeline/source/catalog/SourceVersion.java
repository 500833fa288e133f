package io.batchbus.pipeline.source.catalog;

/**
 * What a source was when it was listed. Asking may read storage, and may fail as listing does. Any
 * thread may ask.
 */
public interface SourceVersion {
  /** Returns whether a new listing would be that of the catalog, which may have grown since. */
  boolean isCurrent(Catalog catalog);

  default SourceVersion and(SourceVersion other) {
    return catalog -> isCurrent(catalog) && other.isCurrent(catalog);
  }
}
