package io.batchbus.pipeline.video;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.codec.Codecs.VideoFile;
import io.batchbus.pipeline.codec.FileOpener;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.ImageField;
import io.batchbus.pipeline.image.Renderer;
import io.batchbus.pipeline.image.decode.Orientation;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Reduction;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Decodes the frames that any clip needs, once and in order. A clip's frames share one view. */
final class VideoPreparer implements SamplePreparer {
  private final SampleFetcher fetcher;
  private final boolean appliesOrientation;
  private final Codecs codecs = Codecs.load();
  private final List<ImageField> fields;

  VideoPreparer(SampleFetcher fetcher, boolean appliesOrientation, List<Output<?>> outputs) {
    this.fetcher = fetcher;
    this.appliesOrientation = appliesOrientation;
    try (Codecs.Decoders decoders = codecs.newDecoders();
        FileOpener files = new FileOpener(fetcher)) {
      Probe<Size> stored =
          sample -> {
            try (FileOpener.Opened opened = files.open(sample, StoredSample.NOTHING);
                VideoFile video = decoders.openVideo(opened.file())) {
              return sizeOf(video);
            }
          };
      fields =
          outputs.stream().map(each -> ImageField.of(each, fetcher.catalog(), stored)).toList();
    }
  }

  private Orientation orientationOf(VideoFile video) {
    return Orientation.of(appliesOrientation ? video.orientation() : 1);
  }

  private Size sizeOf(VideoFile video) {
    return orientationOf(video).transposed()
        ? new Size(video.height(), video.width())
        : new Size(video.width(), video.height());
  }

  private static Clip clipOf(ImageField field) {
    return field.output().chain().steps().certain(Clip.class).getFirst();
  }

  @Override
  public List<Field> fields() {
    return fields.stream()
        .flatMap(
            each ->
                Stream.of(each.field(List.of(clipOf(each).frames())), each.output().lengthField()))
        .toList();
  }

  @Override
  public Map<String, Long> counters() {
    return codecs.counters();
  }

  @Override
  public Worker newWorker() {
    return new VideoWorker();
  }

  private final class VideoWorker implements Worker {
    private final Codecs.Decoders decoders = codecs.newDecoders();
    private final FileOpener files = new FileOpener(fetcher);
    private final Renderer renderer = new Renderer();
    private final Scratch turned = new Scratch();
    private final List<ImageField.OutputView> views =
        fields.stream().flatMap(ImageField::newViews).toList();

    @Override
    public StoredSample write(int sample, StoredSample fetched, List<Target> targets)
        throws BadSampleException {
      try (FileOpener.Opened opened = files.open(sample, fetched);
          VideoFile video = decoders.openVideo(opened.file())) {
        Orientation orientation = orientationOf(video);
        Map<Integer, List<Renderer.Request>> byFrame = new TreeMap<>();
        for (Target target : targets) {
          ((VideoWorker) target.worker()).draw(sample, video, target, byFrame);
        }
        for (Map.Entry<Integer, List<Renderer.Request>> wanted : byFrame.entrySet()) {
          Pixels frame = video.frame(wanted.getKey());
          StageTimer.end("decode");
          renderer.render(
              wanted.getValue(),
              region ->
                  orientation.turnUpright(
                      frame.part(orientation.toStored(region, video.width(), video.height())),
                      turned));
        }
        return opened.parts();
      }
    }

    @Override
    public void verify(int sample, StoredSample fetched) throws BadSampleException {
      try (FileOpener.Opened opened = files.open(sample, fetched);
          VideoFile video = decoders.openVideo(opened.file())) {
        for (int frame = 0; frame < video.length(); frame++) {
          video.frame(frame);
        }
      }
    }

    /** Adds what this recipe needs each frame for. */
    private void draw(
        int sample, VideoFile video, Target target, Map<Integer, List<Renderer.Request>> byFrame)
        throws BadSampleException {
      int place = 0;
      for (ImageField.OutputView each : views) {
        SampleRandom random = target.random().at(place++);
        Output<?> output = each.field().output();
        Clip clip = clipOf(each.field());
        int start = clip.start(video.length(), random.fork());
        Region region = each.draw(sample, sizeOf(video), random).prepare(Reduction.NONE);
        int length = clip.trueFrames(video.length());
        target.row().apply(output.lengthName()).setAtIndex(JAVA_LONG, each.number(), length);
        MemorySegment tensor = each.tensor(target.row());
        long bytes = tensor.byteSize() / clip.frames();
        for (int i = 0; i < clip.frames(); i++) {
          int frame = start + Math.min(i, length - 1) * clip.stride();
          MemorySegment part = tensor.asSlice(i * bytes, bytes);
          byFrame
              .computeIfAbsent(frame, _ -> new ArrayList<>())
              .add(new Renderer.Request(each.view(), region, part, target.spentNs()));
        }
      }
    }

    @Override
    public void close() {
      decoders.close();
      files.close();
      renderer.close();
      turned.close();
    }
  }
}
