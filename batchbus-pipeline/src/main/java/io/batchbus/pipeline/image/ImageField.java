package io.batchbus.pipeline.image;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.image.geometry.Geometry;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SamplePreparer.Probe;
import io.batchbus.pipeline.sample.VaryingTensors;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * An image or video field, with the size that all its pictures must have.
 *
 * @param varying if present, holds pictures of any size, and a row has one pixel as a slot for each
 */
public record ImageField(
    Output<ImageChain> output, Size size, Catalog catalog, Optional<VaryingTensors> varying) {
  private static final long MAX_VARYING_PIXELS = 200_000_000;

  /** Still pictures that go to Python steps may keep their own sizes. */
  static ImageField ofStill(Output<?> output, Catalog catalog, Probe<Size> stored) {
    Output<ImageChain> own = output.as(ImageChain.class);
    return own.reader() == Output.Reader.PYTHON && own.chain().size().isEmpty()
        ? new ImageField(
            own, new Size(1, 1), catalog, Optional.of(new VaryingTensors(own.chain().type())))
        : of(output, catalog, stored);
  }

  /** Without a size in the recipe, it takes the size that the first good sample comes out at. */
  public static ImageField of(Output<?> output, Catalog catalog, Probe<Size> stored) {
    Output<ImageChain> own = output.as(ImageChain.class);
    Probe<Size> made =
        sample -> {
          Size whole = stored.at(sample);
          Geometry last = new ImageView(own.chain()).draw(whole, new SampleRandom(0));
          if (Math.max(last.width(), last.height()) > Size.MAX_SIDE) {
            String limit = "the limit is %d on a side".formatted(Size.MAX_SIDE);
            throw mismatch(catalog.describe(sample), last, limit);
          }
          return new Size((int) last.width(), (int) last.height());
        };
    return new ImageField(
        own,
        own.chain().size().orElseGet(() -> made.ofFirstGood(catalog)),
        catalog,
        Optional.empty());
  }

  /** Returns the field, in which each view has those axes before the picture's own. */
  public Field field(List<Integer> leadingAxes) {
    List<Integer> shape = shapeOf(size.width(), size.height());
    shape.addAll(0, leadingAxes);
    return output.field(shape);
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
      Geometry last = view.draw(picture, random);
      if (field.varying.isPresent()) {
        if (last.width() * last.height() > MAX_VARYING_PIXELS) {
          throw new BadSampleException(
              "a Python step would get it at %d x %d pixels, and the limit is %s. Crop it earlier"
                  .formatted(last.width(), last.height(), Units.count(MAX_VARYING_PIXELS)));
        }
      } else if (last.width() != field.size.width() || last.height() != field.size.height()) {
        throw mismatch(field.catalog.describe(sample), last, "the first image " + field.size);
      }
      return view;
    }

    /** Returns where the view that has just been drawn is to be rendered. */
    public MemorySegment tensor(Function<String, MemorySegment> row) {
      MemorySegment own = field.output.tensor(row, number);
      if (field.varying.isEmpty()) {
        return own;
      }
      Geometry last = view.passes.getLast().geometry();
      return field
          .varying
          .get()
          .allocate(own, field.shapeOf((int) last.width(), (int) last.height()));
    }
  }

  private static BatchbusException mismatch(String sample, Geometry last, String but) {
    return new BatchbusException(
        "the recipe makes %s %d x %d, and %s. Add a crop, or a Resize to a height and a width"
            .formatted(Printable.of(sample), last.width(), last.height(), but));
  }
}
