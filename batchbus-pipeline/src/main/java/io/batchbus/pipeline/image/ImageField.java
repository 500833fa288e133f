package io.batchbus.pipeline.image;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.image.geometry.Geometry;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SamplePreparer.Probe;
import io.batchbus.pipeline.sample.VaryingTensors;
import io.batchbus.pipeline.source.catalog.Box;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.RaggedRow;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * An image or video field.
 *
 * @param size that of all its pictures, or if it is ragged a square with room for the largest
 * @param varying if present, holds pictures of any size, and a row has one pixel as a slot for each
 */
public record ImageField(
    Output<ImageChain> output,
    Size size,
    Field.Form form,
    Catalog catalog,
    Optional<VaryingTensors> varying) {
  private static final long MAX_VARYING_PIXELS = 200_000_000;

  /** Still pictures may keep their own sizes, unless they are views or go to a model. */
  static ImageField ofStill(Output<?> output, Catalog catalog, Probe<Size> stored) {
    Output<ImageChain> own = output.as(ImageChain.class);
    ImageChain chain = own.chain();
    requireBoxes(chain, catalog);
    if (own.reader() == Output.Reader.PYTHON && chain.size().isEmpty()) {
      return new ImageField(
          own,
          new Size(1, 1),
          Field.Form.TENSOR,
          catalog,
          Optional.of(new VaryingTensors(chain.type())));
    }
    if (chain.size().isPresent()
        || !own.isShared()
        || own.views().isPresent()
        || !(chain.hasRandomSize()
            || chain.maxPixels().isPresent()
            || catalog.annotations().arePresent()
            || differ(chain, catalog, stored))) {
      return of(output, catalog, stored);
    }
    int side = (int) Math.ceil(Math.sqrt(maxPixelsOf(chain)));
    // A detector scales each picture by its own size, which padding would change.
    Field.Form form =
        catalog.annotations().boxes().isPresent() ? Field.Form.LISTED : Field.Form.PADDED;
    return new ImageField(own, new Size(side, side), form, catalog, Optional.empty());
  }

  private static void requireBoxes(ImageChain chain, Catalog catalog) {
    if (chain.stepForBoxes().isPresent() && catalog.annotations().boxes().isEmpty()) {
      throw new BatchbusException(
          "%s needs boxes, and the source has none. Leave it out, or for a table pass --box-format"
              .formatted(chain.stepForBoxes().get()));
    }
  }

  private static int maxPixelsOf(ImageChain chain) {
    return chain.maxPixels().orElse(Size.MAX_SIDE * Size.MAX_SIDE);
  }

  /** Pictures of one size need no padding, and their batches no copy. */
  private static boolean differ(ImageChain chain, Catalog catalog, Probe<Size> stored) {
    Set<List<Long>> sizes = new HashSet<>();
    ImageView view = new ImageView(chain);
    for (int sample : Probe.someOf(catalog)) {
      try {
        Geometry last = view.draw(stored.at(sample), new SampleRandom(0));
        if (sizes.add(List.of(last.width(), last.height())) && sizes.size() > 1) {
          return true;
        }
      } catch (BadSampleException _) {
        // It is reported when it is served.
      }
    }
    return false;
  }

  /** Without a size in the recipe, it takes the size that the first good sample comes out at. */
  public static ImageField of(Output<?> output, Catalog catalog, Probe<Size> stored) {
    Output<ImageChain> own = output.as(ImageChain.class);
    requireBoxes(own.chain(), catalog);
    if (own.chain().hasRandomSize()) {
      throw new BatchbusException(
          "%s needs one size, as views, clips and a model's inputs do. End its steps with a crop, or a Resize to a height and a width"
              .formatted(own.name()));
    }
    Probe<Size> made =
        sample -> {
          Size whole = stored.at(sample);
          Geometry last = new ImageView(own.chain()).draw(whole, new SampleRandom(0));
          if (Math.max(last.width(), last.height()) > Size.MAX_SIDE) {
            String limit = "the limit is %d on a side".formatted(Size.MAX_SIDE);
            throw mismatch(catalog.describe(sample), last, limit, "");
          }
          return new Size((int) last.width(), (int) last.height());
        };
    return new ImageField(
        own,
        own.chain().size().orElseGet(() -> made.ofFirstGood(catalog)),
        Field.Form.TENSOR,
        catalog,
        Optional.empty());
  }

  /** Returns the field, in which each view has those axes before the picture's own. */
  public Field field(List<Integer> leadingAxes) {
    List<Integer> shape = shapeOf(size.width(), size.height());
    shape.addAll(0, leadingAxes);
    return form == Field.Form.TENSOR ? output.field(shape) : output.raggedField(shape, form);
  }

  /** Of a ragged field, returns the field with each picture's height and width. */
  Optional<Field> sizeField() {
    return Optional.of(new Field(output.sizeName(), ElementType.INT64, List.of(2)))
        .filter(_ -> form != Field.Form.TENSOR);
  }

  private List<Integer> shapeOf(int width, int height) {
    List<Integer> shape = new ArrayList<>(List.of(height, width));
    ImageChain chain = output.chain();
    shape.add(chain.isChannelsLast() ? 2 : 0, chain.isRgbx() ? 4 : chain.channels());
    return shape;
  }

  /** Returns its views, for one thread. */
  public Stream<OutputView> newViews() {
    return IntStream.range(0, output.count())
        .mapToObj(number -> new OutputView(this, number, new ImageView(output.chain())));
  }

  /** One of a field's views. */
  public record OutputView(ImageField field, int number, ImageView view) {
    /** Draws the view of a sample's picture. */
    public ImageView draw(int sample, Size picture, SampleRandom random) throws BadSampleException {
      return draw(sample, picture, Optional.empty(), random);
    }

    ImageView draw(int sample, Size picture, Optional<List<Box>> boxes, SampleRandom random)
        throws BadSampleException {
      Geometry last = view.draw(picture, boxes, random);
      if (field.form != Field.Form.TENSOR) {
        int limit = maxPixelsOf(field.output.chain());
        if (last.width() * last.height() > limit) {
          throw new BadSampleException(
              "the recipe makes it %d x %d, and the limit is %s pixels. Resize it, or raise the field's max_pixels"
                  .formatted(last.width(), last.height(), Units.count(limit)));
        }
      } else if (field.varying.isPresent()) {
        if (last.width() * last.height() > MAX_VARYING_PIXELS) {
          throw new BadSampleException(
              "a Python step would get it at %d x %d pixels, and the limit is %s. Crop it earlier"
                  .formatted(last.width(), last.height(), Units.count(MAX_VARYING_PIXELS)));
        }
      } else if (last.width() != field.size.width() || last.height() != field.size.height()) {
        boolean mayPad =
            field.output.isShared()
                && field.output.views().isEmpty()
                && field.output.chain().steps().certain(ImageStep.External.class).isEmpty();
        throw mismatch(
            field.catalog.describe(sample),
            last,
            "the first image " + field.size,
            mayPad ? ". Or set the field's max_pixels to get padded batches" : "");
      }
      return view;
    }

    /** Returns where the view that has just been drawn is to be rendered. */
    public MemorySegment tensor(Function<String, MemorySegment> row) {
      MemorySegment own = field.output.tensor(row, number);
      if (field.form == Field.Form.TENSOR && field.varying.isEmpty()) {
        return own;
      }
      Geometry last = view.passes.getLast().geometry();
      List<Integer> shape = field.shapeOf((int) last.width(), (int) last.height());
      if (field.varying.isPresent()) {
        return field.varying.get().allocate(own, shape);
      }
      row.apply(field.output.sizeName())
          .copyFrom(MemorySegment.ofArray(new long[] {last.height(), last.width()}));
      return new RaggedRow(field.field(List.of()), own).allocate(shape);
    }
  }

  private static BatchbusException mismatch(String sample, Geometry last, String but, String more) {
    return new BatchbusException(
        "the recipe makes %s %d x %d, and %s. Add a crop, or a Resize to a height and a width%s"
            .formatted(Printable.of(sample), last.width(), last.height(), but, more));
  }
}
