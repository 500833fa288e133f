package io.batchbus.pipeline.source.paired;

import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.layout.ClassChecks;
import io.batchbus.pipeline.source.layout.FolderTree;
import io.batchbus.pipeline.source.layout.LayoutDetector;
import io.batchbus.pipeline.source.layout.Splits;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;

/**
 * Finds the images of a folder, and the masks or YOLO labels that belong to them.
 *
 * @param prefix the folder's name in storage
 */
public record PairFinder(FolderTree tree, String prefix, ListingContext context) {
  /** Returns whether the options leave room for pairs. */
  public static boolean isWanted(ListingContext context) {
    return context.mediaType().name().equals("image")
        && context.layout().isEmpty()
        && !context.grows()
        && (context.annotations().maskColumn().isEmpty()
            || context.annotations().chosenMasks().isPresent());
  }

  /** Returns nothing for any other folder, or if the user has chosen another layout. */
  public Optional<PairedFolder> find() {
    return inSubfolders(_ -> true).or(this::mixed);
  }

  /**
   * Returns the pairs that a folder of images belongs to.
   *
   * @param below the path in that folder that the user has named; empty, or ending in a slash
   */
  public Optional<PairedFolder> findFor(String images, String below) {
    String first = below.replaceFirst("(?s)/.*", "");
    Optional<PairedFolder> found =
        inSubfolders(images::equals)
            .filter(
                pairs ->
                    below.isEmpty()
                        || Splits.useOf(first).isPresent()
                        || tree.entries(pairs.targets()).folders().contains(first));
    if (found.isEmpty() || !below.isEmpty() || !found.get().hasMasks()) {
      return found;
    }
    ClassChecks checks = new ClassChecks(tree, context);
    List<String> inner = tree.entries(images + "/").folders();
    if (inner.stream().anyMatch(checks::isPinned)) {
      return Optional.empty();
    }
    if (context.annotations().chosenMasks().isEmpty()
        && inner.stream().allMatch(name -> Splits.useOf(name).isEmpty())
        && checks.hasClasses(images + "/")) {
      throw found
          .get()
          .error(
              "has masks in %s, and what may be class folders in %s/. For the masks, name %s. For the classes, pass --mask-column none"
                  .formatted(found.get().targets(), images, found.get().name()));
    }
    return found;
  }

  private Optional<PairedFolder> inSubfolders(Predicate<String> isInputs) {
    if (!isWanted(context)) {
      return Optional.empty();
    }
    Optional<String> chosen = context.annotations().chosenMasks();
    ClassChecks checks = new ClassChecks(tree, context);
    List<String> names = tree.entries("").folders();
    if (names.stream().anyMatch(checks::isPinned)) {
      return Optional.empty();
    }
    List<PairedFolder> found =
        names.stream()
            .filter(
                name ->
                    chosen
                        .map(name::equalsIgnoreCase)
                        .orElseGet(() -> ClassChecks.namesLabels(name)))
            .flatMap(
                name ->
                    checks.inputsFor(name).filter(isInputs).stream()
                        .map(
                            inputs ->
                                new PairedFolder(tree, prefix, inputs + "/", name + "/", context)))
            .filter(folder -> folder.hasMasks() || YoloTexts.areIn(tree, folder.targets()))
            .toList();
    if (found.size() > 1) {
      throw found
          .getFirst()
          .error(
              "has labels in %s. Name one with --mask-column"
                  .formatted(
                      Examples.of(
                          found.stream().map(each -> each.targets().replace("/", "")).toList(),
                          "folder")));
    }
    return found.stream().findFirst();
  }

  /** The pictures of a subfolder could be anything, and would pass for images without objects. */
  private Optional<PairedFolder> mixed() {
    boolean isMixed =
        YoloTexts.areWanted(context)
            && YoloTexts.areAmongImages(tree, "")
            && tree.entries("").others().stream().noneMatch(LayoutDetector.METADATA_FILES::contains)
            && tree.areAll("", _ -> false);
    return Optional.of(new PairedFolder(tree, prefix, "", "", context)).filter(_ -> isMixed);
  }
}
