package io.batchbus.pipeline.video;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.codec.FileOpener;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.Clip;
import io.batchbus.pipeline.image.ImageChain;
import io.batchbus.pipeline.image.ImageField;
import io.batchbus.pipeline.image.ImageView;
import io.batchbus.pipeline.image.Renderer;
import io.batchbus.pipeline.image.decode.Orientation;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.decode.Scratch;
import io.batchbus.pipeline.image.geometry.Size;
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
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.Stream;

/** Decodes the frames that any clip needs, once and in order. A clip's frames share one view. */
public final class VideoPreparer implements SamplePreparer {
  private final SampleFetcher fetcher;
  private final boolean appliesOrientation;
  private final Codecs codecs = Codecs.load();
  private final List<ImageField> pictures;

  public VideoPreparer(
      SampleFetcher fetcher, boolean appliesOrientation, List<Output<ImageChain>> outputs) {
    this.fetcher = fetcher;
    this.appliesOrientation = appliesOrientation;
    try (Codecs.Session session = codecs.newSession();
        FileOpener files = new FileOpener(fetcher)) {
      SamplePreparer.Probe<Size> stored =
          sample -> {
            try (FileOpener.Opened opened = files.open(sample, StoredSample.NOTHING);
                Codecs.VideoFile video = session.openVideo(opened.file())) {
              return sizeOf(video);
            }
          };
      pictures =
          outputs.stream().map(output -> ImageField.of(output, fetcher.catalog(), stored)).toList();
    }
  }

  private Orientation orientationOf(Codecs.VideoFile video) {
    return Orientation.of(appliesOrientation ? video.orientation() : 1);
  }

  private Size sizeOf(Codecs.VideoFile video) {
    return orientationOf(video).transposed()
        ? new Size(video.height(), video.width())
        : new Size(video.width(), video.height());
  }

  @Override
  public List<Field> fields() {
    return pictures.stream()
        .flatMap(picture -> Stream.of(picture.field(), picture.output().lengthField()))
        .toList();
  }

  @Override
  public Map<String, Long> counters() {
    return codecs.counters();
  }

  @Override
  public SamplePreparer.Worker newWriter() {
    return new VideoWorker();
  }

  private record FrameTarget(ImageView view, Region region, MemorySegment tensor) {}

  private final class VideoWorker implements SamplePreparer.Worker {
    private final Codecs.Session session = codecs.newSession();
    private final FileOpener files = new FileOpener(fetcher);
    private final Renderer renderer = new Renderer();
    private final Scratch turned = new Scratch();
    private final List<List<ImageView>> views =
        pictures.stream()
            .map(ImageField::output)
            .map(
                output ->
                    Stream.generate(() -> new ImageView(output.chain()))
                        .limit(output.count())
                        .toList())
            .toList();

    @Override
    public StoredSample write(
        int sample, StoredSample fetched, SampleRandom random, Function<String, MemorySegment> row)
        throws BadSampleException {
      try (FileOpener.Opened opened = files.open(sample, fetched);
          Codecs.VideoFile video = session.openVideo(opened.file())) {
        Orientation orientation = orientationOf(video);
        for (Map.Entry<Integer, List<FrameTarget>> wanted :
            draw(sample, video, random, row).entrySet()) {
          Pixels frame = video.frame(wanted.getKey());
          StageTimer.end("decode");
          for (FrameTarget use : wanted.getValue()) {
            Region stored = orientation.toStored(use.region, video.width(), video.height());
            renderer.render(
                use.view, orientation.turnUpright(frame.part(stored), turned), use.tensor);
          }
        }
        return opened.parts();
      }
    }

    @Override
    public void verify(int sample, StoredSample fetched) throws BadSampleException {
      try (FileOpener.Opened opened = files.open(sample, fetched);
          Codecs.VideoFile video = session.openVideo(opened.file())) {
        for (int frame = 0; frame < video.length(); frame++) {
          video.frame(frame);
        }
      }
    }

    /** Returns what each frame is needed for, in the order of the frames. */
    private Map<Integer, List<FrameTarget>> draw(
        int sample,
        Codecs.VideoFile video,
        SampleRandom random,
        Function<String, MemorySegment> row)
        throws BadSampleException {
      Map<Integer, List<FrameTarget>> uses = new TreeMap<>();
      for (int field = 0; field < pictures.size(); field++) {
        Output<ImageChain> output = pictures.get(field).output();
        Clip clip = output.chain().clip().orElseThrow();
        for (int number = 0; number < output.count(); number++) {
          ImageView view = views.get(field).get(number);
          Region region =
              pictures
                  .get(field)
                  .draw(view, sizeOf(video), random, () -> fetcher.catalog().describe(sample));
          int start = clip.start(video.length(), random);
          int length = clip.trueFrames(video.length());
          row.apply(output.lengthName()).setAtIndex(JAVA_LONG, number, length);
          MemorySegment tensor = output.part(row.apply(output.name()), number);
          long bytes = tensor.byteSize() / clip.frames();
          for (int i = 0; i < clip.frames(); i++) {
            uses.computeIfAbsent(
                    start + Math.min(i, length - 1) * clip.stride(), _ -> new ArrayList<>())
                .add(new FrameTarget(view, region, tensor.asSlice(i * bytes, bytes)));
          }
        }
      }
      return uses;
    }

    @Override
    public void close() {
      session.close();
      files.close();
      renderer.close();
      turned.close();
    }
  }
}
