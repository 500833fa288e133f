package io.batchbus.pipeline.image;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.fetch.SampleCursor;
import io.batchbus.pipeline.image.MaskOptions.Values;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.SamplePreparer.Probe;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.TreeMap;

/**
 * Tells from some samples what a mask in black and white means. Among masks of classes, its white
 * is the 255 that a loss ignores. Otherwise it is the class 1. Held-out data may happen to show no
 * class, so its training data decides then. Without evidence, each mask decides.
 */
final class MaskMeaning {
  /** This many masks that are not plain settle what all are. */
  private static final int ENOUGH = 16;

  /** In a binary source, one mask in this many may look as if it had classes. */
  private static final int TOLERATED_SHARE = 8;

  private MaskMeaning() {}

  /** Returns the meaning in each of the catalog's sources, by that source's first sample. */
  static NavigableMap<Integer, Values> of(
      Catalog catalog, Probe<StoredSample> stored, DecodeOptions decoding) {
    NavigableMap<Integer, Values> meanings = new TreeMap<>();
    int next = 0;
    for (Catalog source : catalog.sources()) {
      int first = next;
      String part = catalog.annotations().maskPart().orElseThrow();
      // Bad samples are reported when they are served.
      Values own =
          shownBy(source, part, sample -> stored.at(first + sample), decoding).orElse(Values.AUTO);
      meanings.put(
          first, own == Values.INDICES ? own : besideTraining(own, meanings.size(), decoding));
      next += source.size();
    }
    return meanings;
  }

  private static Values besideTraining(Values own, int source, DecodeOptions decoding) {
    return decoding
        .trainingMasks()
        .apply(source)
        .map(training -> ofTraining(training, decoding))
        .filter(theirs -> theirs != Values.AUTO)
        .orElse(own);
  }

  private static Values ofTraining(Catalog training, DecodeOptions decoding) {
    try (SampleCursor samples = new SampleCursor(training)) {
      return shownBy(
              training, training.annotations().maskPart().orElseThrow(), samples::read, decoding)
          .orElseThrow(
              () ->
                  new BatchbusException(
                      Printable.of(
                          "the masks show no classes, and those of the training data, such as that of %s, cannot be read. Set the field's mask_values to \"indices\" or \"binary\""
                              .formatted(training.describe(0)))));
    }
  }

  /** Returns nothing if none of the masks that it tries can be read. */
  private static Optional<Values> shownBy(
      Catalog catalog, String part, Probe<StoredSample> stored, DecodeOptions decoding) {
    List<MaskKind> kinds = new ArrayList<>();
    int[] samples = Probe.someOf(catalog);
    int bad = 0;
    try (MaskReader masks = new MaskReader(part, decoding)) {
      for (int i = 0; i < samples.length && kinds.size() < ENOUGH; i++) {
        try {
          kinds.add(MaskKind.of(masks.decode(stored.at(samples[i]))));
          kinds.remove(MaskKind.PLAIN);
        } catch (BadSampleException _) {
          bad++;
        }
      }
    }
    if (kinds.isEmpty()) {
      return bad == samples.length ? Optional.empty() : Optional.of(Values.AUTO);
    }
    return Optional.of(
        Collections.frequency(kinds, MaskKind.CLASSES) * TOLERATED_SHARE > kinds.size()
            ? Values.INDICES
            : Values.BINARY);
  }
}
