package io.batchbus.pipeline.source.paired;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.annotation.AnnotatedFiles;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ContentChecksums;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.folder.ListedFolder;
import io.batchbus.pipeline.source.layout.FolderTree;
import io.batchbus.pipeline.source.layout.Splits;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.NoSuchFileException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/**
 * A folder that holds images beside their masks or YOLO labels. Files belong together by their path
 * under each, without the suffix.
 *
 * @param prefix the folder's name in storage
 * @param images with {@code targets}, the two subfolders, each with a slash at its end. Both are
 *     empty if the labels lie among the images
 */
public record PairedFolder(
    FolderTree tree, String prefix, String images, String targets, ListingContext context) {
  private static final int MAX_TEXT_BYTES = 256 << 20;

  /** What the name of a mask, or of its image, may end in beside their common part. */
  private static final Pattern ENDING =
      Pattern.compile(
          "(?i)[-_.](mask|seg|segmentation|gt|label|labels|gtFine_labelTrainIds|leftImg8bit)$");

  /** Returns whether each image's labels are in a text file next to it. */
  boolean isMixed() {
    return images.equals(targets);
  }

  boolean hasMasks() {
    return !isMixed() && tree.holdsSamples(targets);
  }

  static boolean isLabelText(String path) {
    return FileNames.suffix(path).equals("txt")
        && !FileNames.nameOf(path).equals(YoloNames.CLASS_LIST);
  }

  /**
   * Lists one split of those {@link #files}, by its name or the path of its images, or with an
   * empty name a folder that has no splits.
   */
  public Catalog list(List<Blob> files, String split) {
    boolean hasMasks = hasMasks();
    YoloConfig config = hasMasks ? YoloConfig.NONE : new YoloNames(this).config();
    Map<String, Blob> pictures = filesIn(files, images, context.mediaType()::isFile);
    List<String> chosen =
        new SplitChooser(this, config).choose(List.copyOf(pictures.keySet()), split);
    if (chosen.isEmpty()) {
      throw missing("has none of the images of \"%s\". Check that they are there".formatted(split));
    }
    Map<String, Blob> labels =
        filesIn(files, targets, hasMasks ? context.mediaType()::isFile : PairedFolder::isLabelText);
    Map<String, Blob> paired = pair(pictures.keySet(), labels);
    Set<Blob> used = new HashSet<>(paired.values());
    List<String> unused =
        labels.keySet().stream()
            .filter(path -> !used.contains(labels.get(path)))
            .filter(path -> !isMixed() || Splits.useOf(path).isEmpty())
            .toList();
    paired.keySet().retainAll(new HashSet<>(chosen));
    List<String> lacking = chosen.stream().filter(path -> !paired.containsKey(path)).toList();
    if (paired.isEmpty()
        && (hasMasks || Splits.useOf(split).orElse(Splits.Use.TRAINING) != Splits.Use.TEST)) {
      throw error(
          "has no file in %s with the name of one of its %s. Name them alike, or serve a manifest that pairs them. For the images alone, name their folder and pass --mask-column none"
              .formatted(targets, Examples.of(chosen, "image")));
    }
    if (!unused.isEmpty()) {
      context.report().leaveOut(Examples.of(unused, "file") + " with the name of no image", "");
    }
    if (hasMasks && !lacking.isEmpty()) {
      context.report().leaveOut(Examples.of(lacking, "image") + " without a mask", "");
    }
    List<String> served = hasMasks ? chosen.stream().filter(paired::containsKey).toList() : chosen;
    List<Blob> firsts = served.stream().map(pictures::get).toList();
    List<Blob> seconds =
        served.stream().map(path -> paired.getOrDefault(path, new Blob("", 0, ""))).toList();
    Annotations annotations =
        hasMasks
            ? Annotations.NONE.withMasks(Optional.of(AnnotatedFiles.SECOND))
            : boxesOf(seconds, new YoloNames(this).of(served, files, config));
    context.report().layout(hasMasks ? "images beside masks" : "a YOLO folder");
    context.report().media("the files in " + tree.nameOf(images));
    annotations.describe(tree.nameOf(targets), context.report());
    FileCatalog catalog =
        FileCatalog.of(
            context.storage(),
            firsts.stream().map(Blob::name).toList(),
            versionsOf(firsts),
            Optional.empty(),
            List.of(),
            Optional.of(prefix),
            0);
    return AnnotatedFiles.of(
        catalog, seconds.stream().map(Blob::name).toList(), versionsOf(seconds), annotations);
  }

  /** Returns a version of the YAML file, which may lie above the folder and its {@link #files}. */
  public SourceVersion versionOfConfig() {
    if (hasMasks()) {
      return _ -> true;
    }
    YoloConfig config = new YoloNames(this).config();
    return _ -> new YoloNames(this).config().equals(config);
  }

  /** Returns every file in the folder that a listing depends on, as it is now. */
  public List<Blob> files() {
    ListedFolder all =
        new ListedFolder(
            prefix, prefix, context.storage().list(prefix, Integer.MAX_VALUE), context);
    return all
        .named(
            path ->
                path.startsWith(images)
                    || path.startsWith(targets)
                    || YoloConfig.mayBe(path)
                    || FileNames.suffix(path).equals("txt"))
        .stream()
        .filter(file -> !file.name().endsWith(".cache"))
        .toList();
  }

  private static Optional<List<String>> versionsOf(List<Blob> files) {
    return Optional.of(files.stream().map(Blob::version).toList());
  }

  private Map<String, Blob> filesIn(List<Blob> all, String folder, Predicate<String> isWanted) {
    Map<String, Blob> files = new TreeMap<>();
    ListedFolder listed = new ListedFolder(prefix, prefix, all, context);
    listed
        .named(path -> path.startsWith(folder) && isWanted.test(path))
        .forEach(file -> files.put(listed.pathOf(file), file));
    return files;
  }

  /** Returns the second file of each image that has one. An equal name beats one with an ending. */
  private Map<String, Blob> pair(Set<String> pictures, Map<String, Blob> seconds) {
    Map<String, List<Blob>> byStem = new HashMap<>();
    Map<String, List<Blob>> byCore = new HashMap<>();
    seconds.forEach(
        (path, file) -> {
          String stem = FileNames.stem(path.substring(targets.length()));
          byStem.computeIfAbsent(stem, _ -> new ArrayList<>()).add(file);
          byCore.computeIfAbsent(coreOf(stem), _ -> new ArrayList<>()).add(file);
        });
    Map<String, Blob> paired = new HashMap<>();
    Map<Blob, String> users = new HashMap<>();
    for (String path : pictures) {
      String stem = FileNames.stem(path.substring(images.length()));
      for (Blob file : byStem.getOrDefault(stem, byCore.getOrDefault(coreOf(stem), List.of()))) {
        Blob other = paired.put(path, file);
        String rival = users.put(file, path);
        if (other != null || rival != null) {
          throw error(
              "has %s, which both fit %s. Rename or remove one"
                  .formatted(
                      other != null ? other + " and " + file : rival + " and " + path,
                      other != null ? path : file));
        }
      }
    }
    return paired;
  }

  private String coreOf(String stem) {
    String bare = context.mediaType().isFile(stem) ? FileNames.stem(stem) : stem;
    return Labels.normalize(ENDING.matcher(bare).replaceFirst("")).toLowerCase(Locale.ROOT);
  }

  private Annotations boxesOf(List<Blob> files, List<String> own) {
    context.annotations().requireFormat(YoloBoxes.FORMAT, "YOLO");
    List<String> names = context.boxClasses().orElse(own);
    List<Integer> labels = context.boxLabelsOf(own.isEmpty() ? names : own, name());
    long longest = files.stream().mapToLong(Blob::size).max().orElse(0);
    // The room is doubled, since a file may grow while it is served.
    int maxCount = Math.clamp(2 * longest / YoloBoxes.MIN_LINE_BYTES, 100, 100_000);
    long checksum =
        ContentChecksums.with(
            own.isEmpty() || own.equals(names) ? names.hashCode() : labels.hashCode(),
            new Column.Longs(files.stream().mapToLong(Blob::size).toArray()));
    return Annotations.ofBoxes(
        new YoloBoxes(files.stream().map(Blob::name).toList(), labels, maxCount), names, checksum);
  }

  /** Returns a text file in the folder, if it exists. */
  Optional<String> read(String path) {
    try (InputStream input =
        Decompression.open(context.storage(), context.storage().stat(prefix + path))) {
      return Optional.of(new String(input.readNBytes(MAX_TEXT_BYTES), UTF_8).replace("\ufeff", ""));
    } catch (NoSuchFileException e) {
      return Optional.empty();
    } catch (IOException e) {
      throw error("has %s, which cannot be read (%s). Check it".formatted(path, e));
    }
  }

  String name() {
    return tree.nameOf("").replaceFirst("/$", "");
  }

  /** A split may not have been downloaded. That is no fault of the splits beside it. */
  NoSamplesException missing(String why) {
    return new NoSamplesException(Printable.of(name() + " " + why));
  }

  BatchbusException error(String why) {
    return new BatchbusException(Printable.of(name() + " " + why));
  }
}
