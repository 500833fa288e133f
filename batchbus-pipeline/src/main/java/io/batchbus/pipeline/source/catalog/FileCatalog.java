package io.batchbus.pipeline.source.catalog;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/**
 * Samples that are a file each, at a path or a URL.
 *
 * @param listed the version of each, if the listing told
 * @param prefix that of all names, if the source is one in a bucket
 * @param columns a checksum of the source fields
 * @param segments the part of its file that each sample is. A cache keeps a file once for all
 */
public record FileCatalog(
    Storage storage,
    List<String> names,
    Optional<List<String>> listed,
    Optional<Labels> labels,
    List<SourceField> sourceFields,
    Optional<String> prefix,
    long columns,
    boolean isRemote,
    String identity,
    PathSpellings spellings,
    Optional<WebCrawl> crawl,
    Optional<IntFunction<Segment>> segments)
    implements Catalog.BySample {

  public static FileCatalog of(
      Storage storage,
      List<String> names,
      Optional<List<String>> listed,
      Optional<Labels> labels,
      List<SourceField> sourceFields,
      Optional<String> prefix,
      long columns) {
    return of(storage, names, listed, labels, sourceFields, prefix, columns, Optional.empty());
  }

  public static FileCatalog of(
      Storage storage,
      List<String> names,
      Optional<List<String>> listed,
      Optional<Labels> labels,
      List<SourceField> sourceFields,
      Optional<String> prefix,
      long columns,
      Optional<IntFunction<Segment>> segments) {

    return new FileCatalog(
        storage,
        names,
        listed,
        labels,
        sourceFields,
        prefix,
        columns,
        names.stream().anyMatch(storage::isOnNetwork),
        Catalog.identityOf(names.size(), sample -> FileNames.nameOf(names.get(sample))),
        new PathSpellings(),
        WebCrawl.of(names, storage),
        segments);
  }

  @Override
  public Optional<Segment> segment(int sample) {
    return segments.map(parts -> parts.apply(sample));
  }

  @Override
  public int size() {
    return names.size();
  }

  @Override
  public long details() {
    return ContentChecksums.ofPaths(size(), names::get) ^ columns;
  }

  @Override
  public OptionalInt maxPathBytes() {
    return prefix.isEmpty()
        ? OptionalInt.empty()
        : IntStream.range(0, size()).map(sample -> path(sample).getBytes(UTF_8).length).max();
  }

  @Override
  public String path(int sample) {
    return describe(sample).substring(prefix.orElse("").length());
  }

  @Override
  public String describe(int sample) {
    return Blob.shown(names.get(sample));
  }

  @Override
  public String key(int sample) {
    return Blob.lasting(names.get(sample));
  }

  @Override
  public Optional<String> version(int sample) throws BadSampleException {
    return Storage.isRemote(names.get(sample))
        ? listed.map(versions -> versions.get(sample))
        : Optional.of(LocalFiles.versionOf(spellings.find(names.get(sample))));
  }

  @Override
  public String askForVersion(int sample) throws BadSampleException {
    return ask(sample, store -> store.versionOf(names.get(sample)));
  }

  private <T> T ask(int sample, WebCrawl.StorageCall<T> request) throws BadSampleException {
    return crawl.isPresent() ? crawl.get().ask(names.get(sample), request) : request.to(storage);
  }

  @Override
  public StoredSample read(int sample, ReadBuffer buffer) throws BadSampleException {
    String name = names.get(sample);
    return Storage.isRemote(name)
        ? ask(sample, store -> store.read(name, FILE, buffer))
        : new StoredSample(Map.of(FILE, LocalFiles.read(spellings.find(name), buffer)), "");
  }

  @Override
  public Optional<Path> localFile(int sample) throws BadSampleException {
    return Storage.isRemote(names.get(sample))
        ? Optional.empty()
        : Optional.of(spellings.find(names.get(sample)));
  }
}
