package io.batchbus.pipeline.source.layout;

import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.Layout;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.keyed.KeyedFiles;
import io.batchbus.pipeline.storage.FileNames;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;

/**
 * Finds the {@link Layout} of a tree, and refuses one whose folders would be wrong as classes. It
 * reads only a few folders, so that a large dataset still starts from its saved listing.
 */
public final class LayoutDetector {
  public static final Set<String> METADATA_FILES =
      Set.of("metadata.csv", "metadata.jsonl", "metadata.parquet");

  private static final int PROBED_FOLDERS = 4;
  private static final Predicate<String> PART =
      Pattern.compile("(?i)(.*[-_ ])?(shard|part|chunk|batch|fold|images|imgs)[-_ =]?\\d+")
          .asMatchPredicate();

  /** The layout of a tree, and the folder in it that the layout starts from. */
  public record Detected(Layout layout, String folder) {}

  private final FolderTree tree;
  private final ListingContext context;
  private final ClassChecks checks;
  private final LabelsElsewhere elsewhere;

  public LayoutDetector(FolderTree tree, ListingContext context) {
    this.tree = tree;
    this.context = context;
    checks = new ClassChecks(tree, context);
    elsewhere = new LabelsElsewhere(tree, context.mediaType());
  }

  public Detected detect() {
    return context.layout().map(given -> new Detected(given, "")).orElseGet(() -> detectIn(""));
  }

  private Detected detectIn(String folder) {
    checks.refuseSplits(folder);
    if (hasMetadata(folder)) {
      return new Detected(Layout.METADATA, folder);
    }
    List<String> names = tree.entries(folder).folders();
    if (names.stream().anyMatch(checks::isPinned)) {
      return new Detected(Layout.CLASSES, folder);
    }
    checks.refuseTargets(folder);
    checks.refuseCopy(folder);
    List<String> filled = tree.filled(folder, names.stream()).limit(2).toList();
    if (filled.size() == 1 && !context.grows()) {
      // One class tells nothing. It is likely the folder that an archive was packed from.
      Detected inner = detectIn(folder + filled.getFirst() + "/");
      if (inner.layout() != Layout.CLASSES || checks.hasClasses(inner.folder())) {
        return inner;
      }
    }
    return withFolders(folder, filled.size() > 1);
  }

  private Detected withFolders(String folder, boolean hasClasses) {
    List<String> names = tree.entries(folder).folders();
    List<String> probed = probe(folder);
    if (probed.stream().anyMatch(this::hasMetadata)) {
      return new Detected(Layout.METADATA, folder);
    }
    boolean hasSidecars = !context.grows() && probed.stream().anyMatch(this::hasSidecars);
    boolean areParts = hasClasses && tree.areAll(folder, PART);
    // img2dataset numbers its folders 00000, 00001 and so on.
    if (hasSidecars
        && (!hasClasses || areParts || tree.areAll(folder, name -> name.matches("0\\d{3,}")))) {
      return new Detected(Layout.SIDECARS, folder);
    }
    if (hasSidecars && tree.areAll(folder, name -> name.matches("\\d+"))) {
      throw checks.error(
          folder,
          "has numbered folders, and text files beside its %ss. To serve those as fields, pass --layout sidecars. If the folders are classes, pass --layout classes"
              .formatted(context.mediaType().noun()));
    }
    if (!hasClasses || areParts) {
      elsewhere.refuseTableIn(folder, probed, _ -> true);
    }
    if (areParts) {
      throw checks.error(
          folder,
          "is divided into %s, which are no classes. Serve a manifest with the labels, or pass --layout unlabelled. %s"
              .formatted(
                  Examples.of(names.stream().filter(PART).toList(), "folder"),
                  ClassChecks.AS_CLASSES));
    }
    probed.forEach(checks::refuseMasks);
    if (hasClasses && !folder.isEmpty() && !tree.entries(folder).samples().isEmpty()) {
      throw checks.error(
          folder,
          "has both %ss and subfolders. If those are the classes, serve this folder. If it is one class, pass --layout classes"
              .formatted(context.mediaType().noun()));
    }
    return new Detected(Layout.CLASSES, folder);
  }

  /**
   * Refuses a tree that would give every sample the label 0, if their labels are somewhere else.
   *
   * @param headAbove gives the start of a file beside the tree, or nothing
   */
  public void refuseLabelsElsewhere(Detected found, UnaryOperator<String> headAbove) {
    if (found.layout() == Layout.CLASSES
        && context.layout().isEmpty()
        && !context.isForLabels()
        && !checks.hasClasses(found.folder())) {
      List<String> probed = probe(found.folder());
      elsewhere.refuseTableAbove(probed, headAbove);
      elsewhere.refuseClassesInNames(probed);
    }
  }

  /** Refuses splits at the top, or inside a folder that holds everything else. */
  public void refuseSplits() {
    String folder = "";
    while (tree.entries(folder).folders().size() == 1) {
      folder += tree.entries(folder).folders().getFirst() + "/";
    }
    checks.refuseSplits(folder);
  }

  /** Returns the folders on the way to the first sample of a few subfolders, or else this one. */
  public List<String> probe(String folder) {
    List<String> names = tree.entries(folder).folders();
    int step = Math.max(1, Math.ceilDiv(names.size(), PROBED_FOLDERS));
    List<String> probed = new ArrayList<>();
    for (int first = 0; first < names.size(); first += step) {
      String inner = folder;
      Optional<String> next =
          tree.filled(folder, names.stream().skip(first).limit(step)).findFirst();
      while (next.isPresent()) {
        inner += next.get() + "/";
        probed.add(inner);
        if (inner.equals(folder + next.get() + "/")) {
          checks.refuseSplits(inner);
        }
        FolderTree.Entries entries = tree.entries(inner);
        next =
            entries.samples().isEmpty()
                ? tree.filled(inner, entries.folders().stream()).findFirst()
                : Optional.empty();
      }
    }
    return probed.isEmpty() ? List.of(folder) : probed;
  }

  /** Other tools also write a {@code metadata.csv}. Only Hugging Face's has this column. */
  private boolean hasMetadata(String folder) {
    return tree.entries(folder).others().stream()
        .filter(METADATA_FILES::contains)
        .anyMatch(
            name ->
                name.endsWith(".parquet")
                    || Pattern.compile("(?i)file[_ ]name")
                        .matcher(tree.head(folder + name))
                        .find());
  }

  private boolean hasSidecars(String folder) {
    FolderTree.Entries entries = tree.entries(folder);
    Set<String> stems = new HashSet<>();
    entries.others().stream()
        .filter(KeyedFiles::isText)
        .forEach(
            name ->
                Collections.addAll(
                    stems, FileNames.stem(name), FileNames.stem(FileNames.stem(name))));
    return !stems.isEmpty()
        && 2 * entries.samples().stream().map(FileNames::stem).filter(stems::contains).count()
            > entries.samples().size();
  }
}
