package io.batchbus.pipeline.audio;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.codec.FileOpener;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.pipeline.source.catalog.Segment;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.RaggedRow;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/** Decodes the parts of a recording that its views need. Views that overlap share the work. */
final class AudioPreparer implements SamplePreparer {
  private static final int VERIFIED_AT_ONCE = 1 << 16;

  private final SampleFetcher fetcher;
  private final List<Output<AudioChain>> outputs;
  private final Codecs codecs = Codecs.load();
  private final List<Field> fields = new ArrayList<>();

  /** That of the first recording, where a field follows it. */
  private final AudioChain.PcmFormat firstFormat;

  AudioPreparer(SampleFetcher fetcher, List<Output<AudioChain>> outputs) {
    this.fetcher = fetcher;
    this.outputs = outputs;
    try (Codecs.Decoders decoders = codecs.newDecoders();
        FileOpener files = new FileOpener(fetcher)) {
      Probe<AudioChain.PcmFormat> stored =
          sample -> {
            try (FileOpener.Opened opened = files.open(sample, StoredSample.NOTHING);
                Codecs.AudioFile sound = decoders.openAudio(opened.file())) {
              DecodedAudio.check(sound);
              return new AudioChain.PcmFormat(sound.rate(), sound.channels());
            }
          };
      firstFormat =
          outputs.stream().anyMatch(output -> output.chain().followsSource())
              ? stored.ofFirstGood(fetcher.catalog())
              : new AudioChain.PcmFormat(0, 0);
    }
    for (Output<AudioChain> output : outputs) {
      if (output.chain().isRagged() && output.reader() == Output.Reader.MODEL) {
        throw new BatchbusException(
            "%s needs RandomCrop, CenterCrop or StartCrop, so that the model's rows have one length"
                .formatted(output.name()));
      }
      fields.add(fieldOf(output, newView(output)));
      fields.add(output.lengthField());
    }
  }

  private static Field fieldOf(Output<AudioChain> output, AudioView view) {
    return output.chain().isRagged()
        ? output.raggedField(view.shape(), Field.Form.PADDED)
        : output.field(view.shape());
  }

  private AudioView newView(Output<AudioChain> output) {
    return new AudioView(output.chain(), output.chain().formatOf(firstFormat));
  }

  @Override
  public List<Field> fields() {
    return fields;
  }

  @Override
  public Map<String, Long> counters() {
    return codecs.counters();
  }

  @Override
  public Worker newWorker() {
    return new AudioWorker();
  }

  private record OutputView(Output<AudioChain> output, int number, AudioView view, Field field) {
    MemorySegment tensor(Function<String, MemorySegment> row, List<Integer> shape) {
      MemorySegment own = output.tensor(row, number);
      return field.isRagged() ? new RaggedRow(field, own).allocate(shape) : own;
    }
  }

  private record Request(OutputView view, Target target) {}

  private final class AudioWorker implements Worker {
    private final Codecs.Decoders decoders = codecs.newDecoders();
    private final FileOpener files = new FileOpener(fetcher);
    private final DecodedAudio decodedAudio = new DecodedAudio();
    private final List<OutputView> views = new ArrayList<>();

    AudioWorker() {
      for (Output<AudioChain> output : outputs) {
        for (int number = 0; number < output.count(); number++) {
          AudioView view = newView(output);
          views.add(new OutputView(output, number, view, fieldOf(output, view)));
        }
      }
    }

    @Override
    public StoredSample write(int sample, StoredSample fetched, List<Target> targets)
        throws BadSampleException {
      try (FileOpener.Opened opened = files.open(sample, fetched);
          Codecs.AudioFile sound = open(sample, opened)) {
        DecodedAudio.check(sound);
        // Recipes share only equal spans: a lossy codec's values depend on where it starts.
        Map<SampleSpan, List<Request>> bySpan = new LinkedHashMap<>();
        for (Target target : targets) {
          ((AudioWorker) target.worker()).draw(sample, sound, target, bySpan);
        }
        for (Map.Entry<SampleSpan, List<Request>> wanted : bySpan.entrySet()) {
          decodedAudio.decode(sound, wanted.getKey());
          StageTimer.end("decode");
          wanted.getValue().forEach(request -> render(request.view(), request.target()));
        }
        return opened.parts();
      }
    }

    /** Adds the spans that this recipe needs. Its views that overlap have one span. */
    private void draw(
        int sample, Codecs.AudioFile sound, Target target, Map<SampleSpan, List<Request>> bySpan)
        throws BadSampleException {
      SampleRandom random = target.random().copy();
      for (OutputView each : views) {
        if (!each.view.fits(sound)) {
          throw mismatch(sample, sound);
        }
        each.view.draw(sound, random.fork());
      }
      List<OutputView> sorted = new ArrayList<>(views);
      sorted.sort(Comparator.comparingLong(each -> each.view.span.from()));
      for (int first = 0, next = 0; first < sorted.size(); ) {
        long end = sorted.get(next++).view.span.to();
        while (next < sorted.size() && sorted.get(next).view.span.from() <= end) {
          end = Math.max(end, sorted.get(next++).view.span.to());
        }
        SampleSpan span = new SampleSpan(sorted.get(first).view.span.from(), end);
        List<Request> requests = bySpan.computeIfAbsent(span, _ -> new ArrayList<>());
        while (first < next) {
          requests.add(new Request(sorted.get(first++), target));
        }
      }
    }

    private void render(OutputView each, Target target) {
      long startNs = System.nanoTime();
      int length =
          each.view.render(decodedAudio, decoders, shape -> each.tensor(target.row(), shape));
      target.row().apply(each.output.lengthName()).setAtIndex(JAVA_LONG, each.number, length);
      target.spentNs().accept(System.nanoTime() - startNs);
    }

    @Override
    public void verify(int sample, StoredSample fetched) throws BadSampleException {
      try (FileOpener.Opened opened = files.open(sample, fetched);
          Codecs.AudioFile sound = open(sample, opened)) {
        DecodedAudio.check(sound);
        for (long from = 0; from < sound.length(); from += VERIFIED_AT_ONCE) {
          decodedAudio.decode(sound, new SampleSpan(from, from + VERIFIED_AT_ONCE));
        }
      }
    }

    private Codecs.AudioFile open(int sample, FileOpener.Opened opened) throws BadSampleException {
      Optional<Segment> segment = fetcher.catalog().segment(sample);
      Codecs.AudioFile whole = decoders.openAudio(opened.file());
      return segment.isPresent() ? new AudioSegment(whole, segment.get()) : whole;
    }

    private BatchbusException mismatch(int sample, Codecs.AudioFile sound) {
      return new BatchbusException(
          "%s has %s at %d Hz, and the first recording %d at %d Hz. Add Mono and Resample to the recipe"
              .formatted(
                  Printable.of(fetcher.catalog().describe(sample)),
                  Units.count(sound.channels(), "channel"),
                  sound.rate(),
                  firstFormat.channels(),
                  firstFormat.rate()));
    }

    @Override
    public void close() {
      decoders.close();
      files.close();
    }
  }
}
