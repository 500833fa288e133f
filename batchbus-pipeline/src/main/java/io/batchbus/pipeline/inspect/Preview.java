package io.batchbus.pipeline.inspect;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.image.AnnotationFields;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.TensorElements;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.RaggedRow;
import io.batchbus.source.RowSchema;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.awt.Dimension;
import java.awt.image.BufferedImage;
import java.awt.image.DataBufferInt;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/** Draws a contact sheet of samples from all over a source, each with its class and name. */
public final class Preview {
  private static final int GAP = 4;
  private static final int MARGIN = 16;
  private static final int SHEET_WIDTH = 1500;
  private static final int DRAWS = 3;
  private static final int MAX_TILES = 8;
  private static final int LINE = TextRenderer.HEIGHT;
  private static final int GREY = 0x606060;
  private static final int WHITE = 0xffffff;

  private record CaptionedTiles(List<BufferedImage> tiles, String title, String name) {}

  private final CatalogSource source;
  private final TextRenderer textRenderer = new TextRenderer();
  private final int tileWidth;
  private final int tileHeight;

  public Preview(CatalogSource source) {
    if (source.outputs().isEmpty()) {
      throw new BatchbusException(
          "there is nothing to show. Pass a --recipe for audio or video, or name the files with --media-column");
    }
    this.source = source;
    Dimension size = source.outputs().getFirst().chain().previewSize();
    tileWidth = size.width;
    tileHeight = size.height;
  }

  public BufferedImage draw(int count, long seed, Consumer<String> warn) {
    List<CaptionedTiles> entries = new ArrayList<>();
    long shown = Math.min(count, source.size());
    SampleRandom random = new SampleRandom(seed);
    try (RowPreparer preparer = new RowPreparer(source)) {
      for (long part = 0; part < shown; part++) {
        long first = part * source.size() / shown;
        int sample = (int) (first + random.upTo((part + 1) * source.size() / shown - first - 1));
        try {
          entries.add(tilesOf(preparer, sample, seed));
        } catch (BadSampleException e) {
          warn.accept(
              Printable.of("skipped %s: %s".formatted(source.describe(sample), e.getMessage())));
        }
      }
    }
    if (entries.isEmpty()) {
      throw new BatchbusException(
          "every sample that was tried is bad. See them all with: batchbus check");
    }
    return layOut(entries);
  }

  private CaptionedTiles tilesOf(RowPreparer preparer, int sample, long seed)
      throws BadSampleException {
    List<MemorySegment> row = preparer.newRow();
    List<String> names = preparer.fields.stream().map(Field::name).toList();
    List<BufferedImage> tiles = new ArrayList<>();
    Set<Integer> classes = new LinkedHashSet<>();
    IntStream.of(source.hasLabels() ? source.labels(sample) : new int[0]).forEach(classes::add);
    for (int pass = 0; pass == 0 || (source.augments() && tiles.size() < DRAWS); pass++) {
      preparer.writer.write(
          sample, StoredSample.NOTHING, new SampleRandom(seed, pass, sample), row);
      for (Output<?> output : source.outputs()) {
        Field field = preparer.fields.get(names.indexOf(output.name()));
        for (int view = 0; view < output.count(); view++) {
          MemorySegment tensor = output.tensor(name -> row.get(names.indexOf(name)), view);
          List<Integer> shape =
              field.isRagged()
                  ? new RaggedRow(field, tensor).shape()
                  : field.shape().stream().skip(output.views().isPresent() ? 1 : 0).toList();
          tiles.addAll(
              output
                  .chain()
                  .preview(TensorElements.load(valuesOf(field, tensor), field.type()), shape));
        }
      }
      IntStream.of(annotate(tiles.getLast(), row)).forEach(classes::add);
    }
    List<String> labels =
        classes.stream()
            .map(
                label ->
                    label >= 0 && label < source.classes().size()
                        ? "%s  (%d)".formatted(source.classes().get(label), label)
                        : "label " + label)
            .toList();
    String title = labels.isEmpty() ? "no label" : String.join(", ", labels);
    return new CaptionedTiles(
        tiles.subList(0, Math.min(MAX_TILES, tiles.size())),
        title,
        "#%d:   %s".formatted(sample, source.describe(sample).replaceAll("\\S*/", "")));
  }

  private static MemorySegment valuesOf(Field field, MemorySegment row) {
    return field.isRagged() ? new RaggedRow(field, row).values() : row;
  }

  /** Draws the row's mask and boxes, if it has any, and returns the labels of the boxes. */
  private int[] annotate(BufferedImage tile, List<MemorySegment> row) {
    Map<String, MemorySegment> found = new HashMap<>();
    List<RowSchema.Role> roles = source.schema().roles();
    for (int place = 0; place < roles.size(); place++) {
      if (roles.get(place) == RowSchema.Role.MASK || roles.get(place) == RowSchema.Role.TARGET) {
        found.put(
            source.fields().get(place).name(),
            valuesOf(source.fields().get(place), row.get(place)));
      }
    }
    Function<String, MemorySegment> values = name -> found.getOrDefault(name, MemorySegment.NULL);
    long[] labels = values.apply(AnnotationFields.LABELS).toArray(JAVA_LONG);
    AnnotationOverlay.tint(tile, values.apply(AnnotationFields.MASK).toArray(JAVA_LONG));
    AnnotationOverlay.outline(
        tile, values.apply(AnnotationFields.BOXES).toArray(JAVA_FLOAT), labels);
    return LongStream.of(labels).mapToInt(Math::toIntExact).toArray();
  }

  private BufferedImage layOut(List<CaptionedTiles> entries) {
    int width = entries.getFirst().tiles.size() * (tileWidth + GAP) - GAP;
    int height = tileHeight + 2 * LINE;
    int columns =
        Math.clamp(Math.round((double) SHEET_WIDTH / (width + MARGIN)), 1, entries.size());
    BufferedImage sheet =
        new BufferedImage(
            MARGIN + columns * (width + MARGIN),
            MARGIN + Math.ceilDiv(entries.size(), columns) * (height + MARGIN),
            BufferedImage.TYPE_INT_RGB);
    Arrays.fill(((DataBufferInt) sheet.getRaster().getDataBuffer()).getData(), WHITE);
    for (int number = 0; number < entries.size(); number++) {
      CaptionedTiles entry = entries.get(number);
      BufferedImage place =
          sheet.getSubimage(
              MARGIN + number % columns * (width + MARGIN),
              MARGIN + number / columns * (height + MARGIN),
              width,
              height);
      for (int tile = 0; tile < entry.tiles.size(); tile++) {
        fit(
            entry.tiles.get(tile),
            place.getSubimage(tile * (tileWidth + GAP), 0, tileWidth, tileHeight));
      }
      textRenderer.draw(entry.title, place.getSubimage(0, tileHeight, width, LINE), 0);
      textRenderer.draw(entry.name, place.getSubimage(0, tileHeight + LINE, width, LINE), GREY);
    }
    return sheet;
  }

  /** Averages what falls on each pixel. Only a picture keeps its proportions. */
  private void fit(BufferedImage tile, BufferedImage place) {
    double across = (double) tile.getWidth() / tileWidth;
    double down = (double) tile.getHeight() / tileHeight;
    if (tileWidth == tileHeight) {
      across = Math.max(across, down);
      down = across;
    }
    for (int y = 0; y < Math.round(tile.getHeight() / down); y++) {
      for (int x = 0; x < Math.round(tile.getWidth() / across); x++) {
        int left = (int) (x * across);
        int top = (int) (y * down);
        int width = Math.clamp((int) ((x + 1) * across) - left, 1, tile.getWidth() - left);
        int height = Math.clamp((int) ((y + 1) * down) - top, 1, tile.getHeight() - top);
        place.setRGB(x, y, mean(tile.getRGB(left, top, width, height, null, 0, width)));
      }
    }
  }

  private static int mean(int[] colours) {
    int mean = 0;
    for (int shift : new int[] {0, 8, 16}) {
      mean |=
          (IntStream.of(colours).map(colour -> (colour >> shift) & 255).sum() / colours.length)
              << shift;
    }
    return mean;
  }
}
