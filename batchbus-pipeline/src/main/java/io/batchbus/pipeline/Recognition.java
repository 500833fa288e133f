package io.batchbus.pipeline;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.catalog.Catalog;
import io.batchbus.pipeline.catalog.Survey;
import io.batchbus.pipeline.folder.BucketFolder;
import io.batchbus.pipeline.folder.FolderCatalog;
import io.batchbus.pipeline.manifest.Manifest;
import io.batchbus.pipeline.media.Medium;
import io.batchbus.pipeline.shard.ParquetCatalog;
import io.batchbus.pipeline.shard.TarCatalog;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Names;
import io.batchbus.pipeline.storage.Patterns;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.pipeline.storage.Unpacking;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/** Finds out what kind of source a name means, by what is there and by its first bytes. */
final class Recognition {
  private static final Predicate<String> SHARD =
      Pattern.compile("(?i)\\.(tar|tar\\.gz|tgz|parquet)$").asPredicate();
  private static final Pattern SPLIT =
      Pattern.compile("(?i)(?<![a-z])(train|test|val|dev|eval)(ing|id|idation)?(?![a-z])");
  private static final int TAR_HEADER_BYTES = 512;
  private static final int FEW_IMAGES = 20;
  private static final int HEAD_BYTES = 1 << 14;

  private final SourceOptions options;
  private final Survey survey;
  private final Storage storage;

  Recognition(SourceOptions options, Survey survey) {
    this.options = options;
    this.survey = survey;
    storage = survey.storage();
  }

  Catalog open(String source) {
    boolean isLocal = !Storage.isRemote(source);
    if (isLocal && Files.isDirectory(Path.of(source))) {
      Catalog folder = FolderCatalog.of(Path.of(source), survey, options.rescans);
      List<Blob> all =
          folder.size() < FEW_IMAGES && !options.rescans
              ? storage.list(source + "/", Integer.MAX_VALUE)
              : List.of();
      return prefersShards(source + "/", folder.size(), all) ? shardsIn(source + "/", all) : folder;
    }
    if (options.rescans) {
      throw new BatchbusException(
          "--rescan needs a folder of samples on this machine. Leave it out");
    }
    List<String> names =
        isLocal && Files.exists(Path.of(source))
            ? List.of(source)
            : Patterns.expand(source, storage);
    if (source.startsWith("s3://") && names.equals(List.of(source)) && !isObject(source)) {
      return bucket(source.replaceFirst("/*$", "/"));
    }
    return files(Survey.forEach(names, this::stat));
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

  private Catalog bucket(String prefix) {
    List<Blob> all = storage.list(prefix, Integer.MAX_VALUE);
    List<Blob> images =
        all.stream()
            .filter(
                blob ->
                    survey.medium().isFile(blob.name())
                        && !Names.isJunk(blob.name().substring(prefix.length())))
            .toList();
    return prefersShards(prefix, images.size(), all)
        ? shardsIn(prefix, all)
        : BucketFolder.of(prefix, images, survey);
  }

  /** A dataset's snapshot may have a few pictures for its description. */
  private boolean prefersShards(String prefix, int images, List<Blob> all) {
    boolean hasBoth = images > 0 && images < FEW_IMAGES && !shardsOf(prefix, all).isEmpty();
    if (hasBoth) {
      survey
          .warn()
          .accept(
              "left out %s beside the shards. To serve those, move the shards away"
                  .formatted(Units.count(images, survey.medium().noun())));
    }
    return images == 0 || hasBoth;
  }

  private static List<Blob> shardsOf(String prefix, List<Blob> all) {
    return all.stream()
        .filter(
            blob ->
                SHARD.test(blob.name()) && !Names.isJunk(blob.name().substring(prefix.length())))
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
    return files(shards);
  }

  private BatchbusException nothingIn(String folder, List<Blob> all) {
    Medium medium = survey.medium();
    String remedy =
        all.stream()
            .flatMap(blob -> Medium.ofFile(blob.name()).stream())
            .filter(other -> other != medium)
            .findFirst()
            .map(
                other ->
                    "It has %ss: give a recipe with the field %s".formatted(other.noun(), other))
            .orElse(
                "Batchbus looks for .%s, and without --rescan for .tar, .tgz and .parquet"
                    .formatted(String.join(", .", medium.suffixes())));
    return new BatchbusException(
        "%s holds no %ss. %s".formatted(Printable.of(folder), medium.noun(), remedy));
  }

  private Catalog files(List<Blob> files) {
    Blob first = files.getFirst();
    String head = headOf(first);
    if (head.startsWith("PAR1") || Names.suffix(Blob.shown(first.name())).equals("parquet")) {
      return new ParquetCatalog(files, survey);
    }
    if (head.startsWith("ustar", 257) || SHARD.test(Blob.shown(first.name()))) {
      return TarCatalog.of(files, survey, options.failsOnError);
    }
    if (files.size() > 1) {
      throw new BatchbusException(
          "the source names %s, and %s is no tar shard or Parquet file. Name a folder, or one manifest"
              .formatted(Units.count(files.size(), "file"), first));
    }
    return Manifest.read(first, options.base.map(SourceOptions::absolute), survey);
  }

  private String headOf(Blob file) {
    try (InputStream input = Unpacking.open(storage, file, HEAD_BYTES)) {
      return new String(input.readNBytes(TAR_HEADER_BYTES), StandardCharsets.ISO_8859_1);
    } catch (IOException e) {
      return ""; // Its reader will name the damage.
    }
  }
}
