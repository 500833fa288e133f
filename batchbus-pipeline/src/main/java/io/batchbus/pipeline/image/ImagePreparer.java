package io.batchbus.pipeline.image;

import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.Function;

/** Decodes the part of an image that any view needs, once, and renders each view from that. */
final class ImagePreparer implements SamplePreparer {
  private final SampleFetcher fetcher;
  private final DecodeOptions options;
  private final List<ImageField> fields;

  ImagePreparer(SampleFetcher fetcher, DecodeOptions options, List<Output<?>> outputs) {
    this.fetcher = fetcher;
    this.options = options;
    ImageDecoder.loadLibraries();
    try (ImageLoader loader = new ImageLoader(fetcher, options)) {
      Probe<Size> size = sample -> loader.read(sample, StoredSample.NOTHING).size();
      fields = outputs.stream().map(each -> ImageField.of(each, fetcher.catalog(), size)).toList();
    }
  }

  @Override
  public List<Field> fields() {
    return fields.stream().map(each -> each.field(List.of())).toList();
  }

  @Override
  public Worker newWorker() {
    return new ImageWorker();
  }

  private final class ImageWorker implements Worker {
    private final ImageLoader loader = new ImageLoader(fetcher, options);
    private final Renderer renderer = new Renderer();
    private final List<ImageField.OutputView> views =
        fields.stream().flatMap(ImageField::newViews).toList();

    @Override
    public StoredSample write(
        int sample, StoredSample fetched, SampleRandom random, Function<String, MemorySegment> row)
        throws BadSampleException {
      ImageLoader.LoadedImage image = loader.read(sample, fetched);
      Region[] needed = new Region[views.size()];
      for (int i = 0; i < needed.length; i++) {
        needed[i] = views.get(i).draw(sample, image.size(), random);
      }
      Region all = needed[0];
      for (Region region : needed) {
        all = all.with(region);
      }
      Pixels pixels = image.picture().crop(all);
      StageTimer.end("decode");
      for (int i = 0; i < needed.length; i++) {
        ImageField.OutputView each = views.get(i);
        MemorySegment tensor = each.field().output().tensor(row, each.number());
        renderer.render(each.view(), pixels.part(needed[i].within(all)), tensor);
      }
      return image.stored();
    }

    @Override
    public void verify(int sample, StoredSample fetched) throws BadSampleException {
      try {
        loader.read(sample, fetched).whole();
      } finally {
        release();
      }
    }

    @Override
    public void release() {
      loader.release();
    }

    @Override
    public void close() {
      loader.close();
      renderer.close();
    }
  }
}
