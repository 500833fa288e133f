package io.batchbus.pipeline.source.catalog;

/** The result of listing a source. */
public record ListedSource(Catalog catalog, SourceVersion version) {
  public ListedSource and(SourceVersion more) {
    return new ListedSource(catalog, served -> version.isCurrent(served) && more.isCurrent(served));
  }
}
