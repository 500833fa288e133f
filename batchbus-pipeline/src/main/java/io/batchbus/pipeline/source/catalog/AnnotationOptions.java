package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/**
 * What the user has said of boxes and masks.
 *
 * @param fitRecipe whether the recipe can move them. If not, no column is taken for masks unasked
 * @param boxClasses those that the training data gives its boxes
 */
public record AnnotationOptions(
    boolean fitRecipe,
    Optional<BoxFormat> boxFormat,
    Optional<String> boxColumn,
    Optional<String> maskColumn,
    Optional<List<String>> boxClasses) {
  private static final String NO_MASKS = "none";
  private static final Predicate<String> MASK =
      Pattern.compile(
              "(?i)((seg|segmentation|semantic)[-_]?)?(masks?|seg|segmentation|annotation|labels?|gt)([-_](path|file|filename|file_name|image|map|column))?(\\.\\w+)?")
          .asMatchPredicate();

  public AnnotationOptions(
      boolean fitRecipe,
      Optional<BoxFormat> boxFormat,
      Optional<String> boxColumn,
      Optional<String> maskColumn) {
    this(fitRecipe, boxFormat, boxColumn, maskColumn, Optional.empty());
  }

  AnnotationOptions withBoxClasses(List<String> names) {
    return new AnnotationOptions(fitRecipe, boxFormat, boxColumn, maskColumn, Optional.of(names));
  }

  /** Returns whether a column or a suffix of that name holds masks, if it holds pictures. */
  public static boolean namesMask(String name) {
    return !name.equals("label") && MASK.test(name);
  }

  /** Returns the name of the masks that the user has chosen. */
  public Optional<String> chosenMasks() {
    return maskColumn.filter(name -> !name.equalsIgnoreCase(NO_MASKS));
  }

  /**
   * Picks the masks among a sample's further pictures. A sample that has a class as a whole gets a
   * mask only if that is asked for.
   */
  public Optional<String> masksAmong(List<String> pictures, boolean hasLabels) {
    List<String> found =
        pictures.stream()
            .filter(
                name ->
                    maskColumn.isPresent()
                        ? chosenMasks().filter(name::equalsIgnoreCase).isPresent()
                        : fitRecipe && !hasLabels && MASK.test(name))
            .toList();
    if (found.size() > 1 || (found.isEmpty() && chosenMasks().isPresent())) {
      throw new BatchbusException(
          Printable.of(
              "%s. Beside the images, the source has these pictures: %s. Name one with --mask-column, or pass --mask-column none"
                  .formatted(
                      found.isEmpty()
                          ? "there are no masks called \"%s\"".formatted(maskColumn.orElseThrow())
                          : "several pictures could be the mask",
                      pictures.isEmpty() ? "none" : String.join(", ", pictures))));
    }
    return found.stream().findFirst();
  }

  /** Refuses an option that the source has had no use for. */
  public void requireUsedBy(Annotations found) {
    if (boxFormat.isPresent() && found.boxes().isEmpty()) {
      throw new BatchbusException(
          "--box-format is for the boxes of a table or of shards, and this source has none. Leave it out");
    }
    if (chosenMasks().isPresent() && found.maskPart().isEmpty()) {
      throw new BatchbusException("--mask-column finds no masks in this source. Leave it out");
    }
  }

  /** COCO and YOLO have formats of their own. */
  public void requireFormat(BoxFormat own, String source) {
    if (boxFormat.filter(other -> !other.equals(own)).isPresent()) {
      throw new BatchbusException(
          "%s has its own format of boxes, and a batch always has xyxy in pixels. Leave --box-format out"
              .formatted(source));
    }
  }
}
