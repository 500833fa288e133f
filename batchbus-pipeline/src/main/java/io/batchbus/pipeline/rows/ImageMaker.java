package io.batchbus.pipeline.rows;

import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.ImageChain;
import io.batchbus.pipeline.image.ImageView;
import io.batchbus.pipeline.image.Renderer;
import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.timing.StageTimer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/** Decodes the part of an image that any view needs, once, and renders each view from that. */
final class ImageMaker implements Maker {
  private final SampleFetcher fetcher;
  private final Decoding decoding;
  private final List<PictureField> pictures;

  ImageMaker(SampleFetcher fetcher, Decoding decoding, List<Output<ImageChain>> outputs) {
    this.fetcher = fetcher;
    this.decoding = decoding;
    ImageDecoder.loadLibraries();
    try (ImageReader reader = new ImageReader(fetcher, decoding)) {
      pictures =
          outputs.stream()
              .map(
                  output ->
                      PictureField.of(
                          output,
                          fetcher.catalog(),
                          sample -> reader.read(sample, StoredSample.NOTHING).size()))
              .toList();
    }
  }

  @Override
  public List<Field> fields() {
    return pictures.stream().map(PictureField::field).toList();
  }

  @Override
  public Maker.Writer newWriter() {
    return new Writer();
  }

  private record Slot(PictureField picture, int number, ImageView view) {}

  private final class Writer implements Maker.Writer {
    private final ImageReader reader = new ImageReader(fetcher, decoding);
    private final Renderer renderer = new Renderer();
    private final List<Slot> slots = new ArrayList<>();

    Writer() {
      for (PictureField picture : pictures) {
        for (int number = 0; number < picture.output().count(); number++) {
          slots.add(new Slot(picture, number, new ImageView(picture.output().chain())));
        }
      }
    }

    @Override
    public StoredSample write(
        int sample, StoredSample fetched, SampleRandom random, Function<String, MemorySegment> row)
        throws BadSampleException {
      ImageReader.Sample image = reader.read(sample, fetched);
      Region[] needed = new Region[slots.size()];
      for (int i = 0; i < needed.length; i++) {
        Slot slot = slots.get(i);
        needed[i] =
            slot.picture.draw(
                slot.view, image.size(), random, () -> fetcher.catalog().describe(sample));
      }
      Region all = needed[0];
      for (Region region : needed) {
        all = all.with(region);
      }
      Pixels pixels = image.picture().crop(all);
      StageTimer.end("decode");
      for (int i = 0; i < needed.length; i++) {
        Slot slot = slots.get(i);
        Output<ImageChain> output = slot.picture.output();
        renderer.render(
            slot.view,
            pixels.part(needed[i].within(all)),
            output.part(row.apply(output.name()), slot.number));
      }
      return image.stored();
    }

    @Override
    public void verify(int sample, StoredSample fetched) throws BadSampleException {
      ImageReader.Sample image = reader.read(sample, fetched);
      image.picture().crop(new Region(0, 0, image.width(), image.height()));
    }

    @Override
    public void close() {
      reader.close();
      renderer.close();
    }
  }
}
