package io.batchbus.pipeline.folder;

import io.batchbus.pipeline.catalog.Catalog;
import io.batchbus.pipeline.catalog.Labels;
import io.batchbus.pipeline.catalog.Survey;
import io.batchbus.pipeline.catalog.Table;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.Room;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Fetched;
import io.batchbus.text.Units;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Collectors;

/**
 * An {@link ClassFolders} as a source. The listing of a large one is kept until a folder in it
 * changes.
 */
public final class FolderCatalog implements Catalog.Loose {
  private static final int MIN_KEPT_FILES = 20_000;

  /** A folder that is this new may change again within the grain of its clock. */
  private static final Duration SETTLED_AFTER = Duration.ofSeconds(2);

  private static final String NUMBERS = "numbers of ";

  private final Path root;
  private final Survey survey;
  private final PackedFiles samples;
  private final List<String> classes;
  private final String identity;

  private FolderCatalog(Path root, Survey survey, Table listing) {
    this.root = root;
    this.survey = survey;
    samples = new PackedFiles(root, listing);
    classes = listing.texts("classes");
    identity = listing.texts("identity").getFirst();
  }

  /** Lists a folder. One that grows keeps the numbers that an earlier server gave. */
  public static FolderCatalog of(Path root, Survey survey, boolean grows) {
    Table listing =
        survey
            .disk()
            .listing("folder of " + survey.medium(), variant(survey))
            .map(Table::of)
            .filter(FolderCatalog::isCurrent)
            .orElseGet(() -> scan(root, survey));
    listing.texts("warnings").forEach(survey.warn());
    FolderCatalog folder = new FolderCatalog(root, survey, listing);
    if (survey.classes().isEmpty() && !folder.classes.isEmpty()) {
      ClassFolders.compareWithTraining(root, folder.classes).ifPresent(survey.warn());
    }
    return grows && folder.size() > 0 ? folder.afterEarlierServers() : folder;
  }

  private static String variant(Survey survey) {
    return survey.classes().map(names -> String.join("\n", names)).orElse("");
  }

  private static Table scan(Path root, Survey survey) {
    Instant settled = Instant.now().minus(SETTLED_AFTER);
    List<String> warnings = new ArrayList<>();
    List<Path> folders = new ArrayList<>();
    ClassFolders found =
        ClassFolders.scan(root, survey.medium(), survey.classes(), warnings::add, folders::add);
    String identity =
        Catalog.identityOf(
            found.samples().size(),
            sample -> String.valueOf(found.samples().get(sample).path().getFileName()));
    Table listing = pack(root, found, identity).with("warnings", warnings);
    if (found.samples().size() >= MIN_KEPT_FILES) {
      listing
          .with("folders", folders.stream().map(folder -> folder.toUri().toString()).toList())
          .with("stamps", folders.stream().map(FolderCatalog::stampOf).toList());
      if (folders.stream()
          .allMatch(folder -> folder.toFile().lastModified() < settled.toEpochMilli())) {
        survey
            .disk()
            .keepListing("folder of " + survey.medium(), variant(survey), listing.toBytes());
      }
    }
    return listing;
  }

  private static Table pack(Path root, ClassFolders folder, String identity) {
    return PackedFiles.pack(root, folder.samples(), new Table())
        .with("classes", folder.classes())
        .with("identity", List.of(identity));
  }

  private static boolean isCurrent(Table listing) {
    return listing.texts("folders").stream()
        .map(uri -> stampOf(Path.of(URI.create(uri))))
        .toList()
        .equals(listing.texts("stamps"));
  }

  /** The time of the last change, which no user can set, and the identity behind any link. */
  private static String stampOf(Path folder) {
    try {
      Map<String, Object> facts = Files.readAttributes(folder, "unix:ino,ctime");
      return facts.get("ino") + "/" + facts.get("ctime");
    } catch (IOException e) {
      return UUID.randomUUID().toString();
    }
  }

  private FolderCatalog afterEarlierServers() {
    Optional<FolderCatalog> earlier =
        survey
            .disk()
            .listing(NUMBERS + survey.medium(), variant(survey))
            .map(bytes -> new FolderCatalog(root, survey, Table.of(bytes)));
    if (earlier.isPresent()) {
      Set<Path> present =
          samples.stream().map(ClassFolders.Sample::path).collect(Collectors.toSet());
      long gone =
          earlier.get().samples.stream().filter(file -> !present.contains(file.path())).count();
      if (gone <= Math.min(earlier.get().size() / 2, Math.max(100, earlier.get().size() / 100))) {
        return earlier.get().withNewOf(new ClassFolders(samples, classes));
      }
      survey
          .warn()
          .accept(
              "%s of the last listing are gone, so all are numbered anew. To keep the labels, pass --classes"
                  .formatted(Units.count(gone, survey.medium().noun())));
    }
    return keepingNumbers(new ClassFolders(samples, classes));
  }

  private FolderCatalog withNewOf(ClassFolders later) {
    ClassFolders grown = new ClassFolders(samples, classes).withNewOf(later);
    return grown.samples().size() == size() && grown.classes().equals(classes)
        ? this
        : keepingNumbers(grown);
  }

  private FolderCatalog keepingNumbers(ClassFolders folder) {
    Table listing = pack(root, folder, identity);
    survey.disk().keepListing(NUMBERS + survey.medium(), variant(survey), listing.toBytes());
    return new FolderCatalog(root, survey, listing);
  }

  @Override
  public Catalog rescan() {
    return withNewOf(ClassFolders.scan(root, survey.medium(), survey.classes(), _ -> {}, _ -> {}));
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
    return Optional.of(new Labels(samples::label, classes));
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
  public Fetched read(int sample, Room room) throws BadSampleException {
    return new Fetched(Map.of(FILE, LocalFiles.read(samples.get(sample).path(), room)), "");
  }

  @Override
  public Optional<Path> localFile(int sample) {
    return Optional.of(samples.get(sample).path());
  }
}
