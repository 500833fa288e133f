package io.batchbus.pipeline.source.layout;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.Layout;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.keyed.KeyedFiles;
import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Finds the {@link Layout} of a tree, and refuses one whose folders would be wrong as classes. It
 * reads only a few folders, so that a large dataset still starts from its saved listing.
 */
public final class LayoutDetector {
  public static final Set<String> METADATA_FILES =
      Set.of("metadata.csv", "metadata.jsonl", "metadata.parquet");

  private static final int PROBED_FOLDERS = 4;
  private static final int MIN_ID_LENGTH = 8;
  private static final String AS_CLASSES = "If they are classes, pass --layout classes";
  private static final Predicate<String> INPUTS =
      named("(jpeg|png)?images?|imgs?|photos|rgb|inputs?|leftimg8bit|audios?|wavs?|videos?|frames");
  private static final Predicate<String> TARGETS =
      named(
          "(ped)?masks?|labels?|annot(ation)?s?|seg(s|mentations?|mentationclass)?|gts?|gtfine"
              + "|ground.?truths?|trimaps|depths?|targets?");
  private static final Predicate<String> PART =
      Pattern.compile("(?i)(.*[-_ ])?(shard|part|chunk|batch|fold|images|imgs)[-_ =]?\\d+")
          .asMatchPredicate();
  private static final Predicate<String> LABEL_TABLE =
      Pattern.compile(
              "(?i).*(label|annot|class|meta|train|val|test|caption|truth|data).*\\.(csv|tsv|jsonl?|txt)")
          .asMatchPredicate();

  /** The layout of a tree, and the folder in it that the layout starts from. */
  public record Detected(Layout layout, String folder) {}

  private final FolderTree tree;
  private final ListingContext context;

  public LayoutDetector(FolderTree tree, ListingContext context) {
    this.tree = tree;
    this.context = context;
  }

  private static Predicate<String> named(String words) {
    return Pattern.compile("(?i)(.*[-_ ])?(" + words + ")(tr|ts|[-_ \\d].*)?").asMatchPredicate();
  }

  public Detected detect() {
    return context.layout().map(given -> new Detected(given, "")).orElseGet(() -> detectIn(""));
  }

  private Detected detectIn(String folder) {
    refuseSplits(folder);
    if (hasMetadata(folder)) {
      return new Detected(Layout.METADATA, folder);
    }
    List<String> names = tree.entries(folder).folders();
    if (names.stream().anyMatch(this::isPinned)) {
      return new Detected(Layout.CLASSES, folder);
    }
    refuseTargets(folder);
    List<String> filled = filled(folder, names.stream()).limit(2).toList();
    if (filled.size() == 1 && !context.grows()) {
      // One class tells nothing. It is likely the folder that an archive was packed from.
      Detected inner = detectIn(folder + filled.getFirst() + "/");
      if (inner.layout() != Layout.CLASSES || hasClasses(inner.folder())) {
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
    boolean areParts = hasClasses && areAll(folder, PART);
    // img2dataset numbers its folders 00000, 00001 and so on.
    if (hasSidecars
        && (!hasClasses || areParts || areAll(folder, name -> name.matches("0\\d{3,}")))) {
      return new Detected(Layout.SIDECARS, folder);
    }
    if (hasSidecars && areAll(folder, name -> name.matches("\\d+"))) {
      throw error(
          folder,
          "has numbered folders, and text files beside its %ss. To serve those as fields, pass --layout sidecars. If the folders are classes, pass --layout classes"
              .formatted(context.mediaType().noun()));
    }
    if (!hasClasses || areParts) {
      refuseTable(folder, probed);
    }
    if (areParts) {
      throw error(
          folder,
          "is divided into %s, which are no classes. Serve a manifest with the labels, or pass --layout unlabelled. %s"
              .formatted(Examples.of(names.stream().filter(PART).toList(), "folder"), AS_CLASSES));
    }
    if (hasClasses && !folder.isEmpty() && !tree.entries(folder).samples().isEmpty()) {
      throw error(
          folder,
          "has both %ss and subfolders. If those are the classes, serve this folder. If it is one class, pass --layout classes"
              .formatted(context.mediaType().noun()));
    }
    return new Detected(Layout.CLASSES, folder);
  }

  /** Refuses splits at the top, or inside a folder that holds everything else. */
  public void refuseSplits() {
    String folder = "";
    while (tree.entries(folder).folders().size() == 1) {
      folder += tree.entries(folder).folders().getFirst() + "/";
    }
    refuseSplits(folder);
  }

  private void refuseSplits(String folder) {
    Stream<String> named =
        tree.entries(folder).folders().stream()
            .filter(name -> Splits.useOf(name).isPresent() && !isPinned(name));
    List<String> splits = Splits.among(filled(folder, named));
    if (!splits.isEmpty()) {
      String training =
          splits.stream()
              .min(Comparator.comparing(name -> Splits.useOf(name).orElseThrow()))
              .orElseThrow();
      throw error(
          folder,
          "holds the splits %s. Name one, as in %s. %s"
              .formatted(String.join(" and ", splits), tree.nameOf(folder + training), AS_CLASSES));
    }
  }

  private void refuseTargets(String folder) {
    List<String> names = tree.entries(folder).folders();
    Optional<String> targets = names.stream().filter(TARGETS).findFirst();
    Optional<String> inputs =
        targets.flatMap(
            _ -> filled(folder, names.stream().filter(INPUTS.and(TARGETS.negate()))).findFirst());
    if (inputs.isPresent()
        && (holdsSamples(folder + targets.orElseThrow() + "/")
            || !hasClasses(folder + inputs.get() + "/"))) {
      throw error(
          folder,
          "has %s beside %s, which are a model's inputs and targets. To serve the inputs alone, name %s. %s"
              .formatted(
                  inputs.get(),
                  targets.orElseThrow(),
                  tree.nameOf(folder + inputs.get()),
                  AS_CLASSES));
    }
  }

  /** Without class folders, a table that names the samples is where their labels are. */
  private void refuseTable(String folder, List<String> probed) {
    for (String table : tree.entries(folder).others().stream().filter(LABEL_TABLE).toList()) {
      Set<String> words =
          new HashSet<>(Arrays.asList(tree.head(folder + table).split("[\\s,;|\"/\\\\]+", -1)));
      Predicate<String> isNamed =
          name ->
              words.contains(name)
                  || (stemOf(name).length() >= MIN_ID_LENGTH && words.contains(stemOf(name)));
      if (probed.stream()
          .flatMap(each -> tree.entries(each).samples().stream())
          .anyMatch(isNamed)) {
        throw error(
            folder,
            "has no class folders, but %s names its %ss. Serve that table, or pass --layout unlabelled"
                .formatted(tree.nameOf(folder + table), context.mediaType().noun()));
      }
    }
  }

  /** Returns the folders on the way to the first sample of a few subfolders, or else this one. */
  private List<String> probe(String folder) {
    List<String> names = tree.entries(folder).folders();
    int step = Math.max(1, Math.ceilDiv(names.size(), PROBED_FOLDERS));
    List<String> probed = new ArrayList<>();
    for (int first = 0; first < names.size(); first += step) {
      String inner = folder;
      Optional<String> next = filled(folder, names.stream().skip(first).limit(step)).findFirst();
      while (next.isPresent()) {
        inner += next.get() + "/";
        probed.add(inner);
        if (inner.equals(folder + next.get() + "/")) {
          refuseSplits(inner);
        }
        FolderTree.Entries entries = tree.entries(inner);
        next =
            entries.samples().isEmpty()
                ? filled(inner, entries.folders().stream()).findFirst()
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
        .forEach(name -> Collections.addAll(stems, stemOf(name), stemOf(stemOf(name))));
    return !stems.isEmpty()
        && 2
                * entries.samples().stream()
                    .map(LayoutDetector::stemOf)
                    .filter(stems::contains)
                    .count()
            > entries.samples().size();
  }

  private static String stemOf(String name) {
    return name.lastIndexOf('.') < 0 ? name : name.substring(0, name.lastIndexOf('.'));
  }

  private boolean isPinned(String name) {
    return context.classes().filter(names -> names.contains(Labels.normalize(name))).isPresent();
  }

  private boolean hasClasses(String folder) {
    List<String> names = tree.entries(folder).folders();
    return names.stream().anyMatch(this::isPinned)
        || filled(folder, names.stream()).limit(2).count() > 1;
  }

  /** Returns whether each subfolder that holds samples has such a name. */
  private boolean areAll(String folder, Predicate<String> name) {
    return filled(folder, tree.entries(folder).folders().stream().filter(name.negate()))
        .findAny()
        .isEmpty();
  }

  private Stream<String> filled(String folder, Stream<String> names) {
    return names.filter(name -> holdsSamples(folder + name + "/"));
  }

  private boolean holdsSamples(String folder) {
    FolderTree.Entries entries = tree.entries(folder);
    return !entries.samples().isEmpty()
        || filled(folder, entries.folders().stream()).findAny().isPresent();
  }

  private BatchbusException error(String folder, String why) {
    return new BatchbusException(
        Printable.of(tree.nameOf(folder).replaceFirst("/$", "") + " " + why));
  }
}
