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
 * An {@link ImageFolder} as a source. The listing of a large one is kept until a folder in it
 * changes.
 */
public final class FolderCatalog implements Catalog.Loose {
  private static final int MIN_KEPT_IMAGES = 20_000;

  /** A folder that is this new may change again within the grain of its clock. */
  private static final Duration SETTLED_AFTER = Duration.ofSeconds(2);

  private static final String NUMBERS = "numbers";

  private final Path root;
  private final Survey survey;
  private final PackedImages images;
  private final List<String> classes;
  private final String identity;

  private FolderCatalog(Path root, Survey survey, Table listing) {
    this.root = root;
    this.survey = survey;
    images = new PackedImages(root, listing);
    classes = listing.texts("classes");
    identity = listing.texts("identity").getFirst();
  }

  /** Lists a folder. One that grows keeps the numbers that an earlier server gave. */
  public static FolderCatalog of(Path root, Survey survey, boolean grows) {
    Table listing =
        survey
            .disk()
            .listing("folder", variant(survey))
            .map(Table::of)
            .filter(FolderCatalog::isCurrent)
            .orElseGet(() -> scan(root, survey));
    listing.texts("warnings").forEach(survey.warn());
    FolderCatalog folder = new FolderCatalog(root, survey, listing);
    if (survey.classes().isEmpty() && !folder.classes.isEmpty()) {
      ImageFolder.compareWithTraining(root, folder.classes).ifPresent(survey.warn());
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
    ImageFolder found = ImageFolder.scan(root, survey.classes(), warnings::add, folders::add);
    String identity =
        Catalog.identityOf(
            found.images().size(),
            sample -> String.valueOf(found.images().get(sample).path().getFileName()));
    Table listing = pack(root, found, identity).with("warnings", warnings);
    if (found.images().size() >= MIN_KEPT_IMAGES) {
      listing
          .with("folders", folders.stream().map(folder -> folder.toUri().toString()).toList())
          .with("stamps", folders.stream().map(FolderCatalog::stampOf).toList());
      if (folders.stream()
          .allMatch(folder -> folder.toFile().lastModified() < settled.toEpochMilli())) {
        survey.disk().keepListing("folder", variant(survey), listing.toBytes());
      }
    }
    return listing;
  }

  private static Table pack(Path root, ImageFolder folder, String identity) {
    return PackedImages.pack(root, folder.images(), new Table())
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
            .listing(NUMBERS, variant(survey))
            .map(bytes -> new FolderCatalog(root, survey, Table.of(bytes)));
    if (earlier.isPresent()) {
      Set<Path> present = images.stream().map(ImageFolder.Image::path).collect(Collectors.toSet());
      long gone =
          earlier.get().images.stream().filter(image -> !present.contains(image.path())).count();
      if (gone <= Math.min(earlier.get().size() / 2, Math.max(100, earlier.get().size() / 100))) {
        return earlier.get().withNewOf(new ImageFolder(images, classes));
      }
      survey
          .warn()
          .accept(
              "%s of the last listing are gone, so all are numbered anew. To keep the labels, pass --classes"
                  .formatted(Units.count(gone, "image")));
    }
    return keepingNumbers(new ImageFolder(images, classes));
  }

  private FolderCatalog withNewOf(ImageFolder later) {
    ImageFolder grown = new ImageFolder(images, classes).withNewOf(later);
    return grown.images().size() == size() && grown.classes().equals(classes)
        ? this
        : keepingNumbers(grown);
  }

  private FolderCatalog keepingNumbers(ImageFolder folder) {
    Table listing = pack(root, folder, identity);
    survey.disk().keepListing(NUMBERS, variant(survey), listing.toBytes());
    return new FolderCatalog(root, survey, listing);
  }

  @Override
  public Catalog rescan() {
    return withNewOf(ImageFolder.scan(root, survey.classes(), _ -> {}, _ -> {}));
  }

  @Override
  public int size() {
    return images.size();
  }

  @Override
  public String identity() {
    return identity;
  }

  @Override
  public Optional<Labels> labels() {
    return Optional.of(new Labels(images::label, classes));
  }

  @Override
  public boolean isRemote() {
    return false;
  }

  @Override
  public String describe(int sample) {
    return images.get(sample).path().toString();
  }

  @Override
  public String key(int sample) {
    String name = describe(sample);
    return name.indexOf('\ufffd') < 0 ? name : images.get(sample).path().toUri().toString();
  }

  @Override
  public Optional<String> version(int sample) throws BadSampleException {
    return Optional.of(LocalFiles.versionOf(images.get(sample).path()));
  }

  @Override
  public Fetched read(int sample, Room room) throws BadSampleException {
    return new Fetched(Map.of(FILE, LocalFiles.read(images.get(sample).path(), room)), "");
  }
}
