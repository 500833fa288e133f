package io.batchbus.pipeline.source.catalog;

/** The state of a source when it was listed. A check may read storage, fail, and be concurrent. */
public interface SourceVersion {
  /** Returns whether a new listing would be that of the catalog, which may have grown since. */
  boolean isCurrent(Catalog catalog);
}
