package io.batchbus.pipeline.rows;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.audio.AudioChain;
import io.batchbus.pipeline.audio.AudioView;
import io.batchbus.pipeline.audio.DecodedAudio;
import io.batchbus.pipeline.audio.Signal;
import io.batchbus.pipeline.audio.Span;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.media.Codecs;
import io.batchbus.pipeline.media.TensorElements;
import io.batchbus.pipeline.timing.StageTimer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** Decodes the parts of a recording that its views need. Views that overlap share the work. */
final class AudioMaker implements Maker {
  private static final int VERIFIED_AT_ONCE = 1 << 16;

  private final SampleFetcher fetcher;
  private final List<Output<AudioChain>> outputs;
  private final Codecs codecs = Codecs.load();
  private final List<Field> fields = new ArrayList<>();

  /** That of the first recording, where a field follows it. */
  private final AudioChain.Format usual;

  AudioMaker(SampleFetcher fetcher, List<Output<AudioChain>> outputs) {
    this.fetcher = fetcher;
    this.outputs = outputs;
    try (Codecs.Session session = codecs.newSession();
        FileOpener files = new FileOpener(fetcher)) {
      Maker.Look<AudioChain.Format> stored =
          sample -> {
            try (FileOpener.Opened opened = files.open(sample, StoredSample.NOTHING);
                Codecs.Sound sound = session.openSound(opened.file())) {
              DecodedAudio.check(sound);
              return new AudioChain.Format(sound.rate(), sound.channels());
            }
          };
      usual =
          outputs.stream().anyMatch(output -> output.chain().followsSource())
              ? Maker.ofFirst(fetcher.catalog(), stored)
              : new AudioChain.Format(0, 0);
    }
    for (Output<AudioChain> output : outputs) {
      fields.add(output.field(output.chain().type(), newTake(output).shape()));
      fields.add(output.lengthField());
    }
  }

  private AudioView newTake(Output<AudioChain> output) {
    return new AudioView(output.chain(), output.chain().formatOf(usual));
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
  public Maker.Writer newWriter() {
    return new Writer();
  }

  private record Slot(
      Output<AudioChain> output, int number, AudioView take, TensorElements elements) {}

  private record Need(Slot slot, Span span) {}

  private final class Writer implements Maker.Writer {
    private final Codecs.Session session = codecs.newSession();
    private final FileOpener files = new FileOpener(fetcher);
    private final DecodedAudio excerpt = new DecodedAudio();
    private final List<Slot> slots = new ArrayList<>();

    Writer() {
      for (Output<AudioChain> output : outputs) {
        for (int number = 0; number < output.count(); number++) {
          slots.add(
              new Slot(output, number, newTake(output), new TensorElements(output.chain().type())));
        }
      }
    }

    @Override
    public StoredSample write(
        int sample, StoredSample fetched, SampleRandom random, Function<String, MemorySegment> row)
        throws BadSampleException {
      try (FileOpener.Opened opened = files.open(sample, fetched);
          Codecs.Sound sound = session.openSound(opened.file())) {
        DecodedAudio.check(sound);
        List<Need> needs = new ArrayList<>();
        for (Slot slot : slots) {
          if (!slot.take.fits(sound)) {
            throw misfit(sample, sound);
          }
          needs.add(new Need(slot, slot.take.draw(sound, random.fork())));
        }
        needs.sort(Comparator.comparingLong(need -> need.span.from()));
        for (int first = 0, next = 0; first < needs.size(); ) {
          long end = needs.get(next++).span.to();
          while (next < needs.size() && needs.get(next).span.from() <= end) {
            end = Math.max(end, needs.get(next++).span.to());
          }
          excerpt.decode(sound, new Span(needs.get(first).span.from(), end));
          StageTimer.end("decode");
          while (first < next) {
            render(needs.get(first++).slot, row);
          }
        }
        return opened.parts();
      }
    }

    @Override
    public void verify(int sample, StoredSample fetched) throws BadSampleException {
      try (FileOpener.Opened opened = files.open(sample, fetched);
          Codecs.Sound sound = session.openSound(opened.file())) {
        DecodedAudio.check(sound);
        for (long from = 0; from < sound.length(); from += VERIFIED_AT_ONCE) {
          excerpt.decode(sound, new Span(from, from + VERIFIED_AT_ONCE));
        }
      }
    }

    private void render(Slot slot, Function<String, MemorySegment> row) {
      Signal signal = slot.take.render(excerpt, session);
      signal.writeTo(slot.elements, slot.output.part(row.apply(slot.output.name()), slot.number));
      row.apply(slot.output.lengthName()).setAtIndex(JAVA_LONG, slot.number, signal.length());
    }

    private BatchbusException misfit(int sample, Codecs.Sound sound) {
      return new BatchbusException(
          "%s has %s at %d Hz, and the first recording %d at %d Hz. Add Mono and Resample to the recipe"
              .formatted(
                  Printable.of(fetcher.catalog().describe(sample)),
                  Units.count(sound.channels(), "channel"),
                  sound.rate(),
                  usual.channels(),
                  usual.rate()));
    }

    @Override
    public void close() {
      session.close();
      files.close();
    }
  }
}
