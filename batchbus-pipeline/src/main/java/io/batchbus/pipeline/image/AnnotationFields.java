package io.batchbus.pipeline.image;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.ElementType;
import io.batchbus.pipeline.image.decode.Mask;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.SamplePreparer.Probe;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Box;
import io.batchbus.pipeline.source.catalog.StoredBoxes;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.RaggedRow;
import io.batchbus.source.RowSchema;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Function;

/** The fields of a sample's boxes and mask, which follow one field of images. */
public final class AnnotationFields {
  public static final String BOXES = "boxes";
  public static final String LABELS = "labels";
  public static final String MASK = "mask";
  private static final String CROWD = "iscrowd";
  private static final String ORIGINAL_SIZE = "orig_size";

  /** A sample's annotations, in the pixels of its upright picture. */
  record Annotated(Size size, List<Box> boxes, Optional<Mask> mask) {}

  private final Annotations source;
  private final DecodeOptions decoding;
  private final MaskOptions options;

  /** By the first sample that each holds for. */
  private final NavigableMap<Integer, MaskOptions.Values> maskValues;

  private final Map<String, Field> fields = new LinkedHashMap<>();

  AnnotationFields(ImageField image, DecodeOptions decoding, Probe<StoredSample> stored) {
    this.decoding = decoding;
    source = image.catalog().annotations();
    options = image.output().chain().masks();
    source
        .boxes()
        .ifPresent(
            boxes -> {
              add(
                  new Field(
                      BOXES, ElementType.FLOAT32, List.of(boxes.maxCount(), 4), Field.Form.LISTED));
              add(
                  new Field(
                      LABELS, ElementType.INT64, List.of(boxes.maxCount()), Field.Form.LISTED));
              add(
                  new Field(
                      CROWD, ElementType.INT64, List.of(boxes.maxCount()), Field.Form.LISTED));
            });
    add(new Field(ORIGINAL_SIZE, ElementType.INT64, List.of(2)));
    if (source.maskPart().isPresent()) {
      add(
          new Field(
              MASK,
              ElementType.INT64,
              List.of(image.size().height(), image.size().width()),
              image.form(),
              options.ignoreIndex()));
    }
    maskValues =
        source.maskPart().isPresent() && options.values() == MaskOptions.Values.AUTO
            ? MaskMeaning.of(image.catalog(), stored, decoding)
            : new TreeMap<>(Map.of(0, options.values()));
  }

  private void add(Field field) {
    fields.put(field.name(), field);
  }

  Collection<Field> fields() {
    return fields.values();
  }

  RowSchema.Role roleOf(Field field) {
    if (field.name().equals(MASK)) {
      return RowSchema.Role.MASK;
    }
    return source.boxes().isPresent() ? RowSchema.Role.TARGET : RowSchema.Role.ON_REQUEST;
  }

  Optional<MaskReader> newMaskReader() {
    return source.maskPart().map(part -> new MaskReader(part, decoding));
  }

  /** Reads a sample's annotations, and checks them against its picture. */
  Annotated read(int sample, ImageLoader.LoadedImage image, Optional<MaskReader> masks)
      throws BadSampleException {
    Size size = image.size();
    List<Box> boxes = List.of();
    if (source.boxes().isPresent()) {
      StoredBoxes stored = source.boxes().get().read(sample, image.stored());
      if (stored.width() > 0 && stored.height() > 0) {
        requireSize(size, stored.width(), stored.height(), "its annotation says");
      }
      boxes = stored.inPixels(size.width(), size.height());
      if (boxes.size() > source.boxes().get().maxCount()) {
        throw new BadSampleException(
            "it has more boxes than any sample had when it was listed, or than 100,000");
      }
    }
    if (masks.isEmpty()) {
      return new Annotated(size, boxes, Optional.empty());
    }
    MaskOptions.Values meaning = maskValues.floorEntry(sample).getValue();
    Mask mask = masks.get().read(image.stored(), meaning, options.values() == meaning);
    requireSize(size, mask.width(), mask.height(), "its mask has");
    return new Annotated(size, boxes, Optional.of(mask));
  }

  private void requireSize(Size picture, long width, long height, String whose)
      throws BadSampleException {
    if (width != picture.width() || height != picture.height()) {
      boolean isTurned = width == picture.height() && height == picture.width();
      String remedy =
          decoding.appliesOrientation()
              ? ". If the labels were drawn without the EXIF orientation, pass --ignore-exif"
              : ". If the labels were drawn with the EXIF orientation, leave --ignore-exif out";
      throw new BadSampleException(
          "it has %s pixels, and %s %d x %d%s"
              .formatted(picture, whose, width, height, isTurned ? remedy : ""));
    }
  }

  /** Call this once the view has been rendered. */
  void write(Annotated sample, ImageView view, Function<String, MemorySegment> row) {
    row.apply(ORIGINAL_SIZE)
        .copyFrom(
            MemorySegment.ofArray(new long[] {sample.size().height(), sample.size().width()}));
    if (source.boxes().isPresent()) {
      write(view.trace.move(sample.boxes()), row);
    }
    sample.mask().ifPresent(mask -> write(view.trace.move(mask, options.ignoreIndex()), row));
    StageTimer.end("boxes, mask");
  }

  private void write(List<Box> boxes, Function<String, MemorySegment> row) {
    MemorySegment corners = tensor(BOXES, row, List.of(boxes.size(), 4));
    MemorySegment labels = tensor(LABELS, row, List.of(boxes.size()));
    MemorySegment crowds = tensor(CROWD, row, List.of(boxes.size()));
    for (int i = 0; i < boxes.size(); i++) {
      Box box = boxes.get(i);
      float[] edges = {
        (float) box.left(), (float) box.top(), (float) box.right(), (float) box.bottom()
      };
      MemorySegment.copy(
          edges, 0, corners, JAVA_FLOAT, (long) i * edges.length * Float.BYTES, edges.length);
      labels.setAtIndex(JAVA_LONG, i, box.label());
      crowds.setAtIndex(JAVA_LONG, i, box.isCrowd() ? 1 : 0);
    }
  }

  private void write(Mask mask, Function<String, MemorySegment> row) {
    MemorySegment tensor = tensor(MASK, row, List.of(mask.height(), mask.width()));
    int[] values = mask.values();
    long[] line = new long[mask.width()];
    for (int y = 0; y < mask.height(); y++) {
      for (int x = 0, start = y * line.length; x < line.length; x++) {
        line[x] = values[start + x];
      }
      MemorySegment.copy(
          line, 0, tensor, JAVA_LONG, (long) y * line.length * Long.BYTES, line.length);
    }
  }

  private MemorySegment tensor(
      String name, Function<String, MemorySegment> row, List<Integer> shape) {
    Field field = Objects.requireNonNull(fields.get(name));
    return field.isRagged()
        ? new RaggedRow(field, row.apply(name)).allocate(shape)
        : row.apply(name);
  }
}
