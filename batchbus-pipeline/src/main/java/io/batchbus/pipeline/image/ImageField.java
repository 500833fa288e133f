package io.batchbus.pipeline.image;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Geometry;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Printable;
import java.util.function.Supplier;

/** An image or video field, with the size that all its pictures must have. */
public record ImageField(Output<ImageChain> output, Size size) {
  /** Without a size in the recipe, it takes that which the first good sample comes out at. */
  public static ImageField of(
      Output<ImageChain> output, Catalog catalog, SamplePreparer.Probe<Size> stored) {
    SamplePreparer.Probe<Size> made =
        sample -> {
          Size whole = stored.at(sample);
          Geometry last =
              new ImageView(output.chain())
                  .draw(whole.width(), whole.height(), new SampleRandom(0));
          if (Math.max(last.width(), last.height()) > Size.MAX_SIDE) {
            throw mismatch(
                catalog.describe(sample),
                last,
                "the limit is %d on a side".formatted(Size.MAX_SIDE));
          }
          return new Size((int) last.width(), (int) last.height());
        };
    return new ImageField(
        output, output.chain().size().orElseGet(() -> SamplePreparer.ofFirst(catalog, made)));
  }

  public Field field() {
    return output.field(output.chain().type(), output.chain().shape(size));
  }

  /** Draws a view of a picture, and returns the region that it needs. */
  public Region draw(ImageView view, Size picture, SampleRandom random, Supplier<String> sample)
      throws BadSampleException {
    Geometry last = view.draw(picture.width(), picture.height(), random);
    if (last.width() != size.width() || last.height() != size.height()) {
      throw mismatch(sample.get(), last, "the first image " + size);
    }
    return view.prepare();
  }

  private static BatchbusException mismatch(String sample, Geometry last, String but) {
    return new BatchbusException(
        "the recipe makes %s %d x %d, and %s. Add a crop, or a Resize to a height and a width"
            .formatted(Printable.of(sample), last.width(), last.height(), but));
  }
}
