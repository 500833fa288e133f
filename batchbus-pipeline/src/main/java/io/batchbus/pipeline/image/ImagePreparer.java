package io.batchbus.pipeline.image;

import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/** Decodes the part of an image that any view needs, once, and renders each view from that. */
public final class ImagePreparer implements SamplePreparer {
  private final SampleFetcher fetcher;
  private final DecodeOptions decoding;
  private final List<ImageField> pictures;

  public ImagePreparer(
      SampleFetcher fetcher, DecodeOptions decoding, List<Output<ImageChain>> outputs) {
    this.fetcher = fetcher;
    this.decoding = decoding;
    ImageDecoder.loadLibraries();
    try (ImageLoader reader = new ImageLoader(fetcher, decoding)) {
      pictures =
          outputs.stream()
              .map(
                  output ->
                      ImageField.of(
                          output,
                          fetcher.catalog(),
                          sample -> reader.read(sample, StoredSample.NOTHING).size()))
              .toList();
    }
  }

  @Override
  public List<Field> fields() {
    return pictures.stream().map(ImageField::field).toList();
  }

  @Override
  public SamplePreparer.Worker newWriter() {
    return new ImageWorker();
  }

  private record OutputView(ImageField picture, int number, ImageView view) {}

  private final class ImageWorker implements SamplePreparer.Worker {
    private final ImageLoader reader = new ImageLoader(fetcher, decoding);
    private final Renderer renderer = new Renderer();
    private final List<OutputView> views = new ArrayList<>();

    ImageWorker() {
      for (ImageField picture : pictures) {
        for (int number = 0; number < picture.output().count(); number++) {
          views.add(new OutputView(picture, number, new ImageView(picture.output().chain())));
        }
      }
    }

    @Override
    public StoredSample write(
        int sample, StoredSample fetched, SampleRandom random, Function<String, MemorySegment> row)
        throws BadSampleException {
      ImageLoader.LoadedImage image = reader.read(sample, fetched);
      Region[] needed = new Region[views.size()];
      for (int i = 0; i < needed.length; i++) {
        OutputView each = views.get(i);
        needed[i] =
            each.picture.draw(
                each.view, image.size(), random, () -> fetcher.catalog().describe(sample));
      }
      Region all = needed[0];
      for (Region region : needed) {
        all = all.with(region);
      }
      Pixels pixels = image.picture().crop(all);
      StageTimer.end("decode");
      for (int i = 0; i < needed.length; i++) {
        OutputView each = views.get(i);
        Output<ImageChain> output = each.picture.output();
        renderer.render(
            each.view,
            pixels.part(needed[i].within(all)),
            output.part(row.apply(output.name()), each.number));
      }
      return image.stored();
    }

    @Override
    public void verify(int sample, StoredSample fetched) throws BadSampleException {
      ImageLoader.LoadedImage image = reader.read(sample, fetched);
      image.picture().crop(new Region(0, 0, image.width(), image.height()));
    }

    @Override
    public void close() {
      reader.close();
      renderer.close();
    }
  }
}
