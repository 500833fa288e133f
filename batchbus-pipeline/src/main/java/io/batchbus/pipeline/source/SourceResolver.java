package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.folder.BucketFolder;
import io.batchbus.pipeline.source.folder.FolderCatalog;
import io.batchbus.pipeline.source.manifest.Manifest;
import io.batchbus.pipeline.source.parquet.ParquetCatalog;
import io.batchbus.pipeline.source.tar.TarCatalog;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.FileStamp;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Patterns;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Finds out what kind of source a name means, by what is there and by its first bytes. Each look
 * that it takes is also part of the source's version.
 */
final class SourceResolver {
  private static final Predicate<String> SHARD =
      Pattern.compile("(?i)\\.(tar|tar\\.gz|tgz|parquet)$").asPredicate();
  private static final Pattern SPLIT =
      Pattern.compile("(?i)(?<![a-z])(train|test|val|dev|eval)(ing|id|idation)?(?![a-z])");
  private static final int TAR_HEADER_BYTES = 512;
  private static final int FEW_IMAGES = 20;
  private static final int HEAD_BYTES = 1 << 14;

  private final StreamOptions options;
  private final ListingContext context;
  private final Storage storage;

  SourceResolver(StreamOptions options, ListingContext context) {
    this.options = options;
    this.context = context;
    storage = context.storage();
  }

  ListedSource open(String source) {
    if (isFolder(source)) {
      return folder(source);
    }
    if (options.isSet(Option.RESCAN)) {
      throw new BatchbusException(
          "--rescan needs a folder of samples on this machine. Leave it out");
    }
    List<String> names = namesOf(source);
    if (source.startsWith("s3://") && names.equals(List.of(source)) && !isObject(source)) {
      return bucket(source.replaceFirst("/*$", "/"));
    }
    List<Blob> files = ListingContext.forEach(names, this::stat);
    SourceVersion versions = versionOf(files, () -> ListingContext.forEach(names, this::stat));
    ListedSource listed =
        shards(files)
            .map(catalog -> new ListedSource(catalog, versions))
            .orElseGet(
                () ->
                    Manifest.read(
                        files.getFirst(),
                        options.text(Option.BASE).map(Locations::absolute),
                        context));
    return listed.and(_ -> !isFolder(source) && namesOf(source).equals(names));
  }

  private static boolean isFolder(String source) {
    return !Storage.isRemote(source) && Files.isDirectory(Path.of(source));
  }

  private List<String> namesOf(String source) {
    return !Storage.isRemote(source) && Files.exists(Path.of(source))
        ? List.of(source)
        : Patterns.expand(source, storage);
  }

  private ListedSource folder(String source) {
    String prefix = source + "/";
    boolean grows = options.isSet(Option.RESCAN);
    ListedSource folder = FolderCatalog.of(Path.of(source), context, grows);
    int images = folder.catalog().size();
    boolean looksForShards = images < FEW_IMAGES && !grows;
    Supplier<List<Blob>> walk =
        () -> looksForShards ? storage.list(prefix, Integer.MAX_VALUE) : List.of();
    List<Blob> all = walk.get();
    SourceVersion shards = versionOf(shardsOf(prefix, all), () -> shardsOf(prefix, walk.get()));
    return prefersShards(prefix, images, all)
        ? new ListedSource(shardsIn(prefix, all), _ -> folder.version().isCurrent(folder.catalog()))
            .and(shards)
        : folder.and(shards);
  }

  /** Call this before the files are read. */
  private static SourceVersion versionOf(List<Blob> files, Supplier<List<Blob>> again) {
    String listed = digestOf(files);
    return _ -> digestOf(again.get()).equals(listed);
  }

  private static String digestOf(List<Blob> files) {
    Stream<String> texts =
        files.stream()
            .flatMap(
                file ->
                    Stream.of(
                        file.name(),
                        file.version(),
                        Storage.isRemote(file.name())
                            ? ""
                            : FileStamp.beforeReading(Path.of(file.name()))));
    return Digest.of(texts.toList());
  }

  private boolean isObject(String name) {
    try {
      return name.matches("(?s)s3://[^/]+/.*[^/]") && storage.stat(name).size() >= 0;
    } catch (NoSuchFileException e) {
      return false;
    }
  }

  private Blob stat(String name) {
    try {
      return storage.stat(name);
    } catch (NoSuchFileException e) {
      throw new BatchbusException(
          Printable.of(
              "%s does not exist%s. Check the path"
                  .formatted(Blob.shown(name), e.getReason() == null ? "" : ": " + e.getReason())),
          e);
    }
  }

  private ListedSource bucket(String prefix) {
    List<Blob> all = storage.list(prefix, Integer.MAX_VALUE);
    List<Blob> images = imagesOf(prefix, all);
    UnaryOperator<List<Blob>> used =
        found ->
            Stream.concat(imagesOf(prefix, found).stream(), shardsOf(prefix, found).stream())
                .toList();
    return new ListedSource(
        prefersShards(prefix, images.size(), all)
            ? shardsIn(prefix, all)
            : BucketFolder.of(prefix, images, context),
        versionOf(used.apply(all), () -> used.apply(storage.list(prefix, Integer.MAX_VALUE))));
  }

  private List<Blob> imagesOf(String prefix, List<Blob> all) {
    return all.stream()
        .filter(
            blob ->
                context.mediaType().isFile(blob.name())
                    && !FileNames.isJunk(blob.name().substring(prefix.length())))
        .toList();
  }

  /** A dataset's snapshot may have a few pictures for its description. */
  private boolean prefersShards(String prefix, int images, List<Blob> all) {
    boolean hasBoth = images > 0 && images < FEW_IMAGES && !shardsOf(prefix, all).isEmpty();
    if (hasBoth) {
      context
          .warn()
          .accept(
              "left out %s beside the shards. To serve those, move the shards away"
                  .formatted(Units.count(images, context.mediaType().noun())));
    }
    return images == 0 || hasBoth;
  }

  private static List<Blob> shardsOf(String prefix, List<Blob> all) {
    return all.stream()
        .filter(
            blob ->
                SHARD.test(blob.name())
                    && !FileNames.isJunk(blob.name().substring(prefix.length())))
        .toList();
  }

  private Catalog shardsIn(String prefix, List<Blob> all) {
    List<Blob> shards = shardsOf(prefix, all);
    if (shards.isEmpty()) {
      throw nothingIn(prefix.replaceFirst("/$", ""), all);
    }
    Set<String> splits = new TreeSet<>();
    shards.forEach(
        blob ->
            SPLIT
                .matcher(blob.name().substring(prefix.length()))
                .results()
                .findFirst()
                .ifPresent(found -> splits.add(found.group())));
    if (splits.size() > 1) {
      throw new BatchbusException(
          Printable.of(
              "%s holds the splits %s. Name one, as in '%1$s**/*train*'"
                  .formatted(prefix, String.join(" and ", splits))));
    }
    return shards(shards).orElseThrow();
  }

  private BatchbusException nothingIn(String folder, List<Blob> all) {
    MediaType mediaType = context.mediaType();
    String remedy =
        all.stream()
            .flatMap(blob -> MediaType.ofFile(blob.name()).stream())
            .filter(other -> other != mediaType)
            .findFirst()
            .map(
                other ->
                    "It has %ss: give a recipe with the field %s".formatted(other.noun(), other))
            .orElse(
                "Batchbus looks for .%s, and without --rescan for .tar, .tgz and .parquet"
                    .formatted(String.join(", .", mediaType.suffixes())));
    return new BatchbusException(
        "%s holds no %ss. %s".formatted(Printable.of(folder), mediaType.noun(), remedy));
  }

  /** Returns none for one file of another kind. */
  private Optional<Catalog> shards(List<Blob> files) {
    Blob first = files.getFirst();
    String head = headOf(first);
    if (head.startsWith("PAR1") || FileNames.suffix(Blob.shown(first.name())).equals("parquet")) {
      return Optional.of(new ParquetCatalog(files, context));
    }
    if (head.startsWith("ustar", 257) || SHARD.test(Blob.shown(first.name()))) {
      return Optional.of(TarCatalog.of(files, context, options.failsOnError()));
    }
    if (files.size() > 1) {
      throw new BatchbusException(
          "the source names %s, and %s is no tar shard or Parquet file. Name a folder, or one manifest"
              .formatted(Units.count(files.size(), "file"), first));
    }
    return Optional.empty();
  }

  private String headOf(Blob file) {
    try (InputStream input = Decompression.open(storage, file, HEAD_BYTES)) {
      return new String(input.readNBytes(TAR_HEADER_BYTES), StandardCharsets.ISO_8859_1);
    } catch (IOException e) {
      return ""; // Its reader will name the damage.
    }
  }
}
