package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.folder.FolderCatalog;
import io.batchbus.pipeline.source.manifest.Manifest;
import io.batchbus.pipeline.source.parquet.ParquetFormat;
import io.batchbus.pipeline.source.tar.TarCatalog;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.FileStamp;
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
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Finds the files that a source's name means, and has the right {@link SourceFormat} list them. */
final class SourceResolver {
  /** Every kind of source. The first that recognises a source lists it. */
  private static final List<SourceFormat> FORMATS =
      List.of(
          new FolderCatalog.Format(),
          new ParquetFormat(),
          new TarCatalog.Format(),
          new Manifest.Format());

  private static final Pattern SPLIT =
      Pattern.compile("(?i)(?<![a-z])(train|test|val|dev|eval)(ing|id|idation)?(?![a-z])");
  private static final int HEAD_BYTES = 512;
  private static final int FEW_SAMPLES = 20;
  private static final int STORED_HEAD_BYTES = 1 << 14;

  private final ListingContext context;
  private final Storage storage;

  SourceResolver(ListingContext context) {
    this.context = context;
    storage = context.storage();
  }

  ListedSource open(String source) {
    if (isFolder(source)) {
      return folder(source);
    }
    if (context.grows()) {
      throw new BatchbusException(
          "--rescan needs a folder of samples on this machine. Leave it out");
    }
    List<String> names = namesOf(source);
    if (source.startsWith("s3://") && names.equals(List.of(source)) && !isObject(source)) {
      return bucket(source.replaceFirst("/*$", "/"));
    }
    List<Blob> files = ListingContext.forEach(names, this::stat);
    SourceVersion versions = versionOf(files, () -> ListingContext.forEach(names, this::stat));
    return list(files, versions).and(_ -> !isFolder(source) && namesOf(source).equals(names));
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
    ListedSource folder = first(format -> format.listFolder(Path.of(source), context));
    int samples = folder.catalog().size();
    boolean looksForShards = samples < FEW_SAMPLES && !context.grows();
    Supplier<List<Blob>> walk =
        () -> looksForShards ? storage.list(prefix, Integer.MAX_VALUE) : List.of();
    List<Blob> all = walk.get();
    SourceVersion shards = versionOf(shardsOf(prefix, all), () -> shardsOf(prefix, walk.get()));
    return prefersShards(prefix, samples, all)
        ? shardsIn(prefix, all, _ -> folder.version().isCurrent(folder.catalog())).and(shards)
        : folder.and(shards);
  }

  /** Call this before the files are read. */
  private static SourceVersion versionOf(List<Blob> files, Supplier<List<Blob>> again) {
    String listed = digestOf(files);
    return _ -> digestOf(again.get()).equals(listed);
  }

  private static String digestOf(List<Blob> files) {
    List<String> texts = new ArrayList<>();
    for (Blob file : files) {
      String stamp =
          Storage.isRemote(file.name()) ? "" : FileStamp.beforeReading(Path.of(file.name()));
      texts.addAll(List.of(file.name(), file.version(), stamp));
    }
    return Digest.of(texts);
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
    List<Blob> samples = samplesOf(prefix, all);
    UnaryOperator<List<Blob>> used =
        found ->
            Stream.concat(samplesOf(prefix, found).stream(), shardsOf(prefix, found).stream())
                .toList();
    SourceVersion version =
        versionOf(used.apply(all), () -> used.apply(storage.list(prefix, Integer.MAX_VALUE)));
    return prefersShards(prefix, samples.size(), all)
        ? shardsIn(prefix, all, version)
        : new ListedSource(first(format -> format.listPrefix(prefix, samples, context)), version);
  }

  private List<Blob> samplesOf(String prefix, List<Blob> all) {
    return named(prefix, all, context.mediaType()::isFile);
  }

  /** A dataset's snapshot may have a few pictures for its description. */
  private boolean prefersShards(String prefix, int samples, List<Blob> all) {
    boolean hasBoth = samples > 0 && samples < FEW_SAMPLES && !shardsOf(prefix, all).isEmpty();
    if (hasBoth) {
      context.warn(
          "left out %s beside the shards. To serve those, move the shards away"
              .formatted(Units.count(samples, context.mediaType().noun())));
    }
    return samples == 0 || hasBoth;
  }

  private static List<Blob> shardsOf(String prefix, List<Blob> all) {
    return named(prefix, all, name -> FORMATS.stream().anyMatch(format -> format.isShard(name)));
  }

  private static List<Blob> named(String prefix, List<Blob> all, Predicate<String> isWanted) {
    return all.stream()
        .filter(blob -> isWanted.test(blob.name()))
        .filter(blob -> !FileNames.isJunk(blob.name().substring(prefix.length())))
        .toList();
  }

  private ListedSource shardsIn(String prefix, List<Blob> all, SourceVersion version) {
    List<Blob> shards = shardsOf(prefix, all);
    if (shards.isEmpty()) {
      throw nothingIn(prefix.replaceFirst("/$", ""), all);
    }
    Set<String> splits = new TreeSet<>();
    for (Blob shard : shards) {
      Matcher split = SPLIT.matcher(shard.name().substring(prefix.length()));
      if (split.find()) {
        splits.add(split.group());
      }
    }
    if (splits.size() > 1) {
      throw new BatchbusException(
          Printable.of(
              "%s holds the splits %s. Name one, as in '%1$s**/*train*'"
                  .formatted(prefix, String.join(" and ", splits))));
    }
    return list(shards, version);
  }

  private BatchbusException nothingIn(String folder, List<Blob> all) {
    MediaType mediaType = context.mediaType();
    String remedy =
        all.stream()
            .flatMap(blob -> context.mediaTypes().stream().filter(type -> type.isFile(blob.name())))
            .filter(other -> !other.equals(mediaType))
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

  private ListedSource list(List<Blob> files, SourceVersion version) {
    String head = headOf(files.getFirst());
    return first(format -> format.listFiles(files, head, version, context));
  }

  private static <T> T first(Function<SourceFormat, Optional<T>> list) {
    return FORMATS.stream().map(list).flatMap(Optional::stream).findFirst().orElseThrow();
  }

  private String headOf(Blob file) {
    try (InputStream input = Decompression.open(storage, file, STORED_HEAD_BYTES)) {
      return new String(input.readNBytes(HEAD_BYTES), StandardCharsets.ISO_8859_1);
    } catch (IOException e) {
      return ""; // Its reader will name the damage.
    }
  }
}
