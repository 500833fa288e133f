package io.batchbus.pipeline.source.folder;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.ContentChecksums;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.layout.ClassNumbers;
import io.batchbus.pipeline.storage.FileStamp;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;

/** The samples of a local folder. A large listing is saved until a folder in it changes. */
public final class FolderCatalog implements Catalog.BySample {
  private static final int MIN_FILES_TO_SAVE = 20_000;
  private static final int MAX_PATH_BYTES = 4096;

  /** A folder that is this new may change again within the grain of its clock. */
  private static final Duration SETTLED_AFTER = Duration.ofSeconds(2);

  private final Path root;
  private final ListingContext context;
  private final ColumnTable listing;
  private final FolderGrowth growth;
  private final PackedFiles samples;
  private final List<String> classes;
  private final String identity;

  private FolderCatalog(
      Path root, ListingContext context, ColumnTable listing, FolderGrowth growth) {
    this.listing = listing;
    this.growth = growth;
    this.root = root;
    this.context = context;
    samples = new PackedFiles(root, listing);
    classes = listing.texts("classes");
    identity = listing.texts("identity").getFirst();
  }

  /**
   * Lists the class folders in a folder under the root, which is usually the root itself. One that
   * grows keeps the numbers that an earlier server gave its samples.
   */
  public static ListedSource of(Path root, String inner, ListingContext context) {
    Instant start = Instant.now();
    ColumnTable listing =
        context
            .disk()
            .listing("folder of " + context.mediaType() + inner, variant(context))
            .map(ColumnTable::of)
            .filter(kept -> FolderVersion.changedIn(stampsIn(kept)).isEmpty())
            .orElseGet(() -> scan(root, inner, context));
    listing.texts("warnings").forEach(context.report()::repeat);
    FolderGrowth growth = new FolderGrowth(root, context);
    FolderCatalog folder = new FolderCatalog(root, context, listing, growth);
    return new ListedSource(
        context.grows() && folder.size() > 0
            ? new FolderCatalog(root, context, growth.first(folder.contents()), growth)
            : folder,
        new FolderVersion(root.resolve(inner), context, start, stampsIn(listing)));
  }

  static String variant(ListingContext context) {
    return context.classes().map(names -> String.join("\n", names)).orElse("");
  }

  private static ColumnTable scan(Path root, String inner, ListingContext context) {
    Instant start = Instant.now();
    List<String> warnings = new ArrayList<>();
    List<Path> folders = new ArrayList<>();
    ClassFolders found =
        ClassFolders.scan(
            root.resolve(inner), context, new SourceReport(warnings::add), folders::add);

    ColumnTable listing =
        pack(root, found, found.identity())
            .with("warnings", warnings)
            .with("folders", folders.stream().map(folder -> folder.toUri().toString()).toList())
            .with(
                "stamps",
                folders.stream().map(folder -> FileStamp.ofReadSince(folder, start)).toList());
    long settled = start.minus(SETTLED_AFTER).toEpochMilli();
    if (found.samples().size() >= MIN_FILES_TO_SAVE
        && folders.stream().allMatch(folder -> folder.toFile().lastModified() < settled)) {
      context
          .disk()
          .saveListing(
              "folder of " + context.mediaType() + inner, variant(context), listing.toBytes());
    }
    return listing;
  }

  static ColumnTable pack(Path root, ClassFolders folder, String identity) {
    return PackedFiles.pack(root, folder.samples(), new ColumnTable())
        .with("classes", folder.classes())
        .with("identity", List.of(identity));
  }

  private static Map<Path, String> stampsIn(ColumnTable listing) {
    Iterator<String> stamps = listing.texts("stamps").iterator();
    Map<Path, String> byFolder = new HashMap<>();
    listing.texts("folders").forEach(uri -> byFolder.put(Path.of(URI.create(uri)), stamps.next()));
    return byFolder;
  }

  ClassFolders contents() {
    return new ClassFolders(samples, classes);
  }

  @Override
  @SuppressWarnings("ReferenceEquality") // A listing is too large to compare.
  public Catalog rescan() {
    ColumnTable later = growth.next(listing);
    return later == listing ? this : new FolderCatalog(root, context, later, growth);
  }

  @Override
  public int size() {
    return samples.size();
  }

  @Override
  public String identity() {
    return identity;
  }

  @Override
  public Optional<Labels> labels() {
    return Optional.of(ClassNumbers.served(new Labels(samples::label, classes), context));
  }

  @Override
  public long details() {
    return ContentChecksums.ofPaths(Catalog.sizeIn(identity), samples::name);
  }

  @Override
  public OptionalInt maxPathBytes() {
    return OptionalInt.of(context.grows() ? MAX_PATH_BYTES : samples.maxNameBytes());
  }

  @Override
  public String path(int sample) {
    return samples.name(sample);
  }

  @Override
  public boolean isRemote() {
    return false;
  }

  @Override
  public String describe(int sample) {
    return samples.get(sample).path().toString();
  }

  @Override
  public String key(int sample) {
    String name = describe(sample);
    return name.indexOf('\ufffd') < 0 ? name : samples.get(sample).path().toUri().toString();
  }

  @Override
  public Optional<String> version(int sample) throws BadSampleException {
    return Optional.of(LocalFiles.versionOf(samples.get(sample).path()));
  }

  @Override
  public StoredSample read(int sample, ReadBuffer buffer) throws BadSampleException {
    return new StoredSample(Map.of(FILE, LocalFiles.read(samples.get(sample).path(), buffer)), "");
  }

  @Override
  public Optional<Path> localFile(int sample) {
    return Optional.of(samples.get(sample).path());
  }
}
