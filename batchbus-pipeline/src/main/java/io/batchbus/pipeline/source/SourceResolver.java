package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.arrow.ArrowFormat;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.coco.CocoFormat;
import io.batchbus.pipeline.source.folder.FileHead;
import io.batchbus.pipeline.source.manifest.Manifest;
import io.batchbus.pipeline.source.parquet.ParquetFormat;
import io.batchbus.pipeline.source.tar.TarFormat;
import io.batchbus.pipeline.source.zip.ZipStore;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.FileStamp;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Patterns;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Finds the files that a source's name means, and has the right {@link SourceFormat} list them. */
final class SourceResolver {
  /** Every kind of source that is made of files. The first that recognises a source lists it. */
  static final List<SourceFormat> FORMATS =
      List.of(
          new ParquetFormat(),
          new ArrowFormat(),
          new TarFormat(),
          new CocoFormat(),
          new Manifest.Format());

  private static final Pattern IN_ARCHIVE =
      Pattern.compile("(?is)(.*?\\.(?:zip|tar|tgz|tar\\.gz))/+(.*?)/*");
  private static final int HEAD_BYTES = 512;

  private final ListingContext context;
  private final Storage storage;

  SourceResolver(ListingContext context) {
    this.context = context;
    storage = context.storage();
  }

  ListedSource open(String source) {
    if (context.grows()
        && (!isFolder(source) || new FolderResolver(context).holdsOnlyShards(source))) {
      return new GrowingFiles(source, context).list();
    }
    if (isFolder(source)) {
      return new FolderResolver(context).local(source);
    }
    Optional<ListedSource> split = splitOfPairs(source);
    if (split.isPresent()) {
      return split.get();
    }
    Matcher inside = IN_ARCHIVE.matcher(source);
    if (inside.matches() && !isFile(source) && isArchive(inside.group(1))) {
      String folder = inside.group(2).isEmpty() ? "" : inside.group(2) + "/";
      return new SourceResolver(context.inArchive(folder)).open(inside.group(1));
    }
    List<String> names = namesOf(source);
    if (Storage.isRemote(source)
        && Storage.canList(source)
        && names.equals(List.of(source))
        && !isFile(source)) {
      String prefix = source.replaceFirst("/*$", "/");
      return new FolderResolver(context).listed(prefix, prefix);
    }
    List<Blob> files = ListingContext.forEach(names, this::stat);
    SourceVersion versions = versionOf(files, () -> ListingContext.forEach(names, this::stat));
    return list(files, versions).and(_ -> !isFolder(source) && namesOf(source).equals(names));
  }

  /** A folder of images and their labels may be named by its YAML, or with a split after it. */
  private Optional<ListedSource> splitOfPairs(String source) {
    String name = FileNames.nameOf(source);
    String folder = FileNames.folderOf(source).replaceFirst("/$", "");
    if (Storage.isRemote(source) || folder.isEmpty() || !isFolder(folder)) {
      return Optional.empty();
    }
    if (name.matches("(?is).*\\.ya?ml") && isFile(source)) {
      return Optional.of(
          new FolderResolver(context)
              .paired(folder, "")
              .orElseThrow(
                  () ->
                      new BatchbusException(
                          Printable.of(
                              source
                                  + " has no images/ and labels/ beside it. Name the folder that holds those, such as a split's"))));
    }
    return name.matches("[\\w-]+") && !Files.exists(Path.of(source))
        ? new FolderResolver(context).paired(folder, name)
        : Optional.empty();
  }

  /** Returns the file of that name, or those of that pattern. */
  List<Blob> filesOf(String source) {
    return namesOf(source).stream().map(this::stat).toList();
  }

  static boolean isFolder(String source) {
    return !Storage.isRemote(source) && Files.isDirectory(Path.of(source));
  }

  /** Returns whether the name is that of something, or for a pattern its first name is. */
  boolean exists(String source) {
    Matcher inside = IN_ARCHIVE.matcher(source);
    if (isFolder(source) || (inside.matches() && isArchive(inside.group(1)))) {
      return true;
    }
    String first = namesOf(source).getFirst();
    return isFile(first) || (Storage.isRemote(first) && storage.hasFolder(first));
  }

  private boolean isArchive(String name) {
    return !isFolder(name) && (isFile(name) || name.matches("(?s).*[*{][^/]*"));
  }

  private List<String> namesOf(String source) {
    return !Storage.isRemote(source) && Files.exists(Path.of(source))
        ? List.of(source)
        : Patterns.expand(source, storage);
  }

  /** Call this before the files are read. */
  static SourceVersion versionOf(List<Blob> files, Supplier<List<Blob>> again) {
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

  private boolean isFile(String name) {
    if (name.endsWith("/") || name.matches("(?s)s3://[^/]*")) {
      return false;
    }
    try {
      storage.stat(name);
      return true;
    } catch (NoSuchFileException e) {
      return false;
    }
  }

  Blob stat(String name) {
    try {
      return storage.stat(name);
    } catch (NoSuchFileException e) {
      throw new NoSamplesException(
          Printable.of(
              "%s does not exist%s. Check the path"
                  .formatted(Blob.shown(name), e.getReason() == null ? "" : ": " + e.getReason())));
    }
  }

  /** Lists files that the user named, or that a folder holds. */
  ListedSource list(List<Blob> files, SourceVersion version) {
    String head = FileHead.of(files.getFirst(), HEAD_BYTES, storage);
    FileKinds.refuseMixed(files);
    FileKinds.refuseUnsupported(files.getFirst(), head, context.mediaTypes());
    if (ZipStore.isZip(Blob.shown(files.getFirst().name())) || head.startsWith("PK\3\4")) {
      return new ListedSource(zip(files), version);
    }
    return FORMATS.stream()
        .map(format -> format.listFiles(files, head, version, context))
        .flatMap(Optional::stream)
        .findFirst()
        .orElseThrow();
  }

  /** The archives' own version covers all that is in them. */
  private Catalog zip(List<Blob> archives) {
    String prefix = ZipStore.mount(archives, context);
    String shown = Blob.shown(archives.getFirst().name()) + "/";
    ListingContext inside =
        context
            .inArchive("")
            .withBase(
                context
                    .base()
                    .map(base -> Locations.absolute(base) + "/")
                    .map(
                        base ->
                            base.startsWith(shown)
                                ? prefix + base.substring(shown.length())
                                : base));
    String table = (prefix + context.archiveFolder()).replaceFirst("/$", "");
    ListedSource listed =
        isFile(table)
            ? new SourceResolver(inside).list(List.of(stat(table)), _ -> true)
            : new FolderResolver(inside)
                .listed(prefix + context.archiveFolder(), shown + context.archiveFolder());
    if (archives.size() > 1 && context.layout().isEmpty() && isOneClass(listed.catalog())) {
      throw new BatchbusException(
          "%s have no class folders. If each is a class, unpack each into a folder. Otherwise pass --layout unlabelled"
              .formatted(Examples.of(archives, "zip archive")));
    }
    SourceReport report = context.report();
    report.layout(report.layout() + ", in " + Units.count(archives.size(), "zip archive"));
    return listed.catalog();
  }

  /** Only a folder has a path. */
  private static boolean isOneClass(Catalog catalog) {
    return catalog.maxPathBytes().isPresent()
        && catalog.labels().filter(labels -> labels.classes().isEmpty()).isPresent();
  }
}
