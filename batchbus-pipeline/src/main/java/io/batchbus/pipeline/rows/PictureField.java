package io.batchbus.pipeline.rows;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.image.ImageChain;
import io.batchbus.pipeline.image.ImageView;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Geometry;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Printable;
import java.util.function.Supplier;

/** An image or video field, with the size that all its pictures must have. */
record PictureField(Output<ImageChain> output, Size size) {
  /** Without a size in the recipe, it takes that which the first good sample comes out at. */
  static PictureField of(Output<ImageChain> output, Catalog catalog, Maker.Look<Size> stored) {
    Maker.Look<Size> made =
        sample -> {
          Size whole = stored.at(sample);
          Geometry last =
              new ImageView(output.chain())
                  .draw(whole.width(), whole.height(), new SampleRandom(0));
          if (Math.max(last.width(), last.height()) > Size.MAX_SIDE) {
            throw misfit(
                catalog.describe(sample),
                last,
                "the limit is %d on a side".formatted(Size.MAX_SIDE));
          }
          return new Size((int) last.width(), (int) last.height());
        };
    return new PictureField(
        output, output.chain().size().orElseGet(() -> Maker.ofFirst(catalog, made)));
  }

  Field field() {
    return output.field(output.chain().type(), output.chain().shape(size));
  }

  /** Draws a view of a picture, and returns the region that it needs. */
  Region draw(ImageView view, Size picture, SampleRandom random, Supplier<String> sample)
      throws BadSampleException {
    Geometry last = view.draw(picture.width(), picture.height(), random);
    if (last.width() != size.width() || last.height() != size.height()) {
      throw misfit(sample.get(), last, "the first image " + size);
    }
    return view.prepare();
  }

  private static BatchbusException misfit(String sample, Geometry last, String but) {
    return new BatchbusException(
        "the recipe makes %s %d x %d, and %s. Add a crop, or a Resize to a height and a width"
            .formatted(Printable.of(sample), last.width(), last.height(), but));
  }
}
