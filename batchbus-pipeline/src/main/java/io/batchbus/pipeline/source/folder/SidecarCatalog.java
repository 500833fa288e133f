package io.batchbus.pipeline.source.folder;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.keyed.KeyGrouping;
import io.batchbus.pipeline.source.keyed.KeyedCatalog;
import io.batchbus.pipeline.source.keyed.KeyedFiles;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Function;
import java.util.stream.IntStream;

/**
 * A folder in which a sample's caption or label is a file beside it, as img2dataset writes them.
 */
final class SidecarCatalog extends KeyedCatalog implements Catalog.BySample {
  private final String prefix;
  private final List<Blob> blobs;
  private final KeyedFiles files;
  private final List<String> media;
  private final Storage storage;

  private SidecarCatalog(
      String prefix, List<Blob> blobs, KeyedFiles files, ListingContext context) {
    super(List.of(files), Optional.empty(), context);
    this.prefix = prefix;
    this.blobs = blobs;
    this.files = files;
    media = mediaFields(List.of(files), context);
    storage = context.storage();
  }

  static Catalog of(String prefix, String shown, List<Blob> blobs, ListingContext context) {
    Function<Blob, Optional<KeyGrouping.Name>> nameOf =
        blob -> KeyGrouping.parse(blob.name().substring(prefix.length()));
    List<Blob> labelFiles =
        blobs.stream()
            .filter(
                blob ->
                    nameOf
                        .apply(blob)
                        .filter(name -> KeyedFiles.isLabel(name, blob.size()))
                        .isPresent())
            .toList();
    Map<Blob, String> labels = new HashMap<>();
    Iterator<Blob> next = labelFiles.iterator();
    ListingContext.forEach(labelFiles, blob -> textOf(blob, context.storage()))
        .forEach(text -> labels.put(next.next(), text));
    List<KeyedFiles.File> all = new ArrayList<>();
    for (int number = 0; number < blobs.size(); number++) {
      Blob blob = blobs.get(number);
      int place = number;
      nameOf
          .apply(blob)
          .ifPresent(
              name -> all.add(new KeyedFiles.File(name, place, blob.size(), labels.get(blob))));
    }
    String folder = Printable.of(shown.replaceFirst("/$", ""));
    KeyedFiles files = new KeyedFiles(folder, KeyedFiles.group(folder, all));
    return new SidecarCatalog(
        prefix, blobs, withMedia(List.of(files), context).getFirst(), context);
  }

  private static String textOf(Blob blob, Storage storage) {
    try {
      return new String(storage.read(blob, 0, (int) blob.size()), UTF_8).replace("\ufeff", "");
    } catch (IOException e) {
      throw new BatchbusException("cannot read %s: %s".formatted(blob, Printable.of(e)), e);
    }
  }

  private Blob blobOf(KeyedFiles.Member member) {
    return blobs.get((int) member.offset());
  }

  private Blob mediaFileOf(int sample) {
    return blobOf(
        files.members(sample).stream()
            .filter(member -> media.contains(member.field()))
            .findFirst()
            .orElseThrow());
  }

  @Override
  public OptionalInt maxPathBytes() {
    return IntStream.range(0, size()).map(sample -> path(sample).getBytes(UTF_8).length).max();
  }

  @Override
  public String path(int sample) {
    return mediaFileOf(sample).name().substring(prefix.length());
  }

  @Override
  public boolean isRemote() {
    return storage.isOnNetwork(prefix);
  }

  /** It differs from the key of the file alone, since the entry has the other files too. */
  @Override
  public String key(int sample) {
    return prefix + "#" + keyOf(sample);
  }

  @Override
  public Optional<String> version(int sample) throws BadSampleException {
    List<String> versions = new ArrayList<>();
    for (KeyedFiles.Member member : files.members(sample)) {
      Blob blob = blobOf(member);
      versions.add(
          Storage.isRemote(prefix) ? blob.version() : LocalFiles.versionOf(Path.of(blob.name())));
    }
    return Optional.of(String.join(" ", versions));
  }

  @Override
  public StoredSample read(int sample, ReadBuffer buffer) throws BadSampleException {
    Map<String, MemorySegment> parts = new HashMap<>();
    for (KeyedFiles.Member member : files.members(sample)) {
      String name = blobOf(member).name();
      boolean isFirstMedia =
          media.contains(member.field()) && media.stream().noneMatch(parts::containsKey);
      ReadBuffer memory = isFirstMedia ? buffer : ReadBuffer.HEAP;
      parts.putAll(
          Storage.isRemote(name)
              ? storage.read(name, member.field(), memory).parts()
              : Map.of(member.field(), LocalFiles.read(Path.of(name), memory)));
    }
    return new StoredSample(parts, "");
  }
}
