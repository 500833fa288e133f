package io.batchbus.pipeline.catalog;

/** The result of listing a source. */
public record Listed(Catalog catalog, SourceVersion version) {
  public Listed and(SourceVersion more) {
    return new Listed(catalog, version.and(more));
  }
}
