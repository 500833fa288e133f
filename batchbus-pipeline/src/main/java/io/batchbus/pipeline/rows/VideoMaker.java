package io.batchbus.pipeline.rows;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.Clip;
import io.batchbus.pipeline.image.ImageChain;
import io.batchbus.pipeline.image.ImageView;
import io.batchbus.pipeline.image.Renderer;
import io.batchbus.pipeline.image.decode.Orientation;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.decode.Scratch;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.media.Codecs;
import io.batchbus.pipeline.timing.StageTimer;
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
final class VideoMaker implements Maker {
  private final SampleFetcher fetcher;
  private final boolean appliesOrientation;
  private final Codecs codecs = Codecs.load();
  private final List<PictureField> pictures;

  VideoMaker(SampleFetcher fetcher, boolean appliesOrientation, List<Output<ImageChain>> outputs) {
    this.fetcher = fetcher;
    this.appliesOrientation = appliesOrientation;
    try (Codecs.Session session = codecs.newSession();
        FileOpener files = new FileOpener(fetcher)) {
      Maker.Look<Size> stored =
          sample -> {
            try (FileOpener.Opened opened = files.open(sample, StoredSample.NOTHING);
                Codecs.Video video = session.openVideo(opened.file())) {
              return sizeOf(video);
            }
          };
      pictures =
          outputs.stream()
              .map(output -> PictureField.of(output, fetcher.catalog(), stored))
              .toList();
    }
  }

  private Orientation orientationOf(Codecs.Video video) {
    return Orientation.of(appliesOrientation ? video.orientation() : 1);
  }

  private Size sizeOf(Codecs.Video video) {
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
  public Maker.Writer newWriter() {
    return new Writer();
  }

  private record Use(ImageView view, Region region, MemorySegment tensor) {}

  private final class Writer implements Maker.Writer {
    private final Codecs.Session session = codecs.newSession();
    private final FileOpener files = new FileOpener(fetcher);
    private final Renderer renderer = new Renderer();
    private final Scratch turned = new Scratch();
    private final List<List<ImageView>> views =
        pictures.stream()
            .map(PictureField::output)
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
          Codecs.Video video = session.openVideo(opened.file())) {
        Orientation orientation = orientationOf(video);
        for (Map.Entry<Integer, List<Use>> wanted : draw(sample, video, random, row).entrySet()) {
          Pixels frame = video.frame(wanted.getKey());
          StageTimer.end("decode");
          for (Use use : wanted.getValue()) {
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
          Codecs.Video video = session.openVideo(opened.file())) {
        for (int frame = 0; frame < video.length(); frame++) {
          video.frame(frame);
        }
      }
    }

    /** Returns what each frame is needed for, in the order of the frames. */
    private Map<Integer, List<Use>> draw(
        int sample, Codecs.Video video, SampleRandom random, Function<String, MemorySegment> row)
        throws BadSampleException {
      Map<Integer, List<Use>> uses = new TreeMap<>();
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
                .add(new Use(view, region, tensor.asSlice(i * bytes, bytes)));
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
