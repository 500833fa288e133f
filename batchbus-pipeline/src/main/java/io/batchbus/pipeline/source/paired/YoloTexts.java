package io.batchbus.pipeline.source.paired;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.layout.FolderTree;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.text.Printable;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Recognises YOLO's label files by their first line. */
public final class YoloTexts {
  /** Exporters let a box reach a little over the picture's edge. */
  private static final double MAX_SHARE = 1.5;

  private YoloTexts() {}

  /** Returns whether labels are looked for unasked. A layout, or no masks, means images alone. */
  public static boolean areWanted(ListingContext context) {
    return context.mediaType().name().equals("image")
        && context.layout().isEmpty()
        && !context.grows()
        && context.annotations().maskColumn().isEmpty()
        && context.annotations().boxFormat().map(YoloBoxes.FORMAT::equals).orElse(true);
  }

  /** Returns whether a folder of labels holds them, at any depth. */
  static boolean areIn(FolderTree tree, String folder) {
    return firstLineOf(textsIn(tree, folder).map(tree::head)).isPresent();
  }

  /** Returns whether they lie among that folder's own images. */
  static boolean areAmongImages(FolderTree tree, String folder) {
    FolderTree.Entries entries = tree.entries(folder);
    List<String> texts = entries.others().stream().filter(PairedFolder::isLabelText).toList();
    if (texts.isEmpty()) {
      return false;
    }
    Set<String> stems = entries.samples().stream().map(FileNames::stem).collect(Collectors.toSet());
    return areBoxes(
        texts.stream()
            .filter(name -> stems.contains(FileNames.stem(name)))
            .map(name -> tree.head(folder + name)));
  }

  /** A text beside an image may be any numbers, so these must be a class and shares. */
  public static boolean areBoxes(Stream<String> texts) {
    return firstLineOf(texts)
        .filter(words -> words.getFirst().matches("\\d+(\\.0*)?"))
        .map(words -> words.subList(1, words.size()))
        .filter(shares -> shares.stream().anyMatch(word -> word.contains(".")))
        .filter(
            shares ->
                shares.stream().allMatch(word -> Math.abs(Double.parseDouble(word)) <= MAX_SHARE))
        .isPresent();
  }

  /** Refuses those folders of a tree that would be served without their boxes. */
  public static void refuseAmongImages(FolderTree tree, List<String> folders) {
    for (String folder : folders) {
      if (areAmongImages(tree, folder)) {
        throw new BatchbusException(
            Printable.of(
                "%s has YOLO labels among its images. They are read only if such a folder is named itself, and has no subfolder of images or metadata file. Name it, or sort the files into images/ and labels/. To serve no boxes, pass --layout classes or --layout sidecars"
                    .formatted(tree.nameOf(folder).replaceFirst("/$", ""))));
      }
    }
  }

  /** Returns the words of the first line that has any, if they are five or more numbers. */
  private static Optional<List<String>> firstLineOf(Stream<String> texts) {
    return texts
        .flatMap(text -> text.replace("\u00ef\u00bb\u00bf", "").lines())
        .map(YoloBoxes::wordsOf)
        .filter(words -> !words.isEmpty())
        .findFirst()
        .filter(words -> words.size() >= 5 && YoloBoxes.areNumbers(words));
  }

  private static Stream<String> textsIn(FolderTree tree, String folder) {
    FolderTree.Entries entries = tree.entries(folder);
    return Stream.concat(
        entries.others().stream().map(name -> folder + name).filter(PairedFolder::isLabelText),
        entries.folders().stream().flatMap(name -> textsIn(tree, folder + name + "/")));
  }
}
