package io.batchbus.pipeline.source.catalog;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The labels of a source that follow its pictures.
 *
 * @param maskPart the part of a stored sample that is its mask
 * @param classes the name of each label of the boxes, if they have names
 * @param checksum covers what the listing knows of them
 */
public record Annotations(
    Optional<BoxReader> boxes, Optional<String> maskPart, List<String> classes, long checksum) {
  public static final Annotations NONE =
      new Annotations(Optional.empty(), Optional.empty(), List.of(), 0);

  /**
   * The source's field that tells a picture to an evaluation. By default it is the sample's number.
   */
  public static final String IMAGE_ID = "image_id";

  /** As torchvision calls the label 0. */
  public static final String BACKGROUND = "__background__";

  /** Gives the boxes of samples. Any thread may call it. */
  public interface BoxReader {
    /** Returns a bound on the boxes of one sample. */
    int maxCount();

    StoredBoxes read(int sample, StoredSample stored) throws BadSampleException;
  }

  /** Takes the names of the classes from the label 1 on, or none. */
  public static Annotations ofBoxes(BoxReader boxes, List<String> names, long checksum) {
    List<String> classes =
        names.isEmpty() ? names : Stream.concat(Stream.of(BACKGROUND), names.stream()).toList();
    return new Annotations(Optional.of(boxes), Optional.empty(), classes, checksum);
  }

  /** Returns the classes from the label 1 on. */
  public List<String> names() {
    return classes.isEmpty() ? classes : classes.subList(1, classes.size());
  }

  public Annotations withMasks(Optional<String> part) {
    return new Annotations(boxes, part, classes, checksum);
  }

  public boolean arePresent() {
    return boxes.isPresent() || maskPart.isPresent();
  }

  /** Tells the report of them, and where the masks are. */
  public void describe(String masks, SourceReport report) {
    Stream<String> kinds =
        Stream.concat(
            boxes.stream().map(_ -> "boxes, each with its class + 1"),
            maskPart.stream().map(_ -> "masks from " + masks));
    if (arePresent()) {
      report.labels(kinds.collect(Collectors.joining("; ")));
    }
  }
}
