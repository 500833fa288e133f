package io.batchbus.pipeline.recipe;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.stage.FrozenModel;
import io.batchbus.pipeline.stage.ModelCall;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.RowTarget;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Function;
import java.util.stream.Stream;

/** Lays out and writes rows: the recipe's fields, the source's, and those only a model reads. */
public final class RowLayout implements AutoCloseable {
  private static final long MAX_FIELD_BYTES = 1 << 30;

  private final SampleFetcher fetcher;
  private final CheckedRecipe recipe;
  private final Optional<SamplePreparer> preparer;
  private final List<FrozenModel> models = new ArrayList<>();
  private final List<SourceField> sourceFields;
  private final List<Field> shared = new ArrayList<>();
  private final List<Field> hidden = new ArrayList<>();
  private final Map<String, Integer> places = new HashMap<>();
  private final int firstSourceField;

  public RowLayout(
      SampleFetcher fetcher,
      DecodeOptions decoding,
      CheckedRecipe recipe,
      List<SourceField> sourceFields) {
    this.fetcher = fetcher;
    this.recipe = recipe;
    this.sourceFields = sourceFields;
    preparer =
        fetcher.catalog().hasMedia()
            ? Optional.of(recipe.kind.newPreparer(fetcher, decoding, recipe.outputs))
            : Optional.empty();
    if (preparer.isPresent()) {
      try {
        addRecipe(preparer.get());
      } catch (RuntimeException e) {
        models.forEach(FrozenModel::close);
        throw e;
      }
    }
    firstSourceField = shared.size();
    for (SourceField sourceField : sourceFields) {
      Field own = sourceField.field();
      String name = own.name();
      while (shared.stream().map(Field::name).toList().contains(name)) {
        name += "_column";
      }
      shared.add(new Field(name, own.type(), own.shape(), own.form()));
    }
    Stream.concat(shared.stream(), hidden.stream())
        .forEach(field -> places.put(field.name(), places.size()));
  }

  private void addRecipe(SamplePreparer media) {
    Map<String, Field> made = new LinkedHashMap<>();
    Map<String, OptionalInt> views = new HashMap<>();
    media.fields().forEach(field -> made.put(field.name(), requireSane(field)));
    recipe.outputs.forEach(output -> views.put(output.name(), output.views()));
    Map<List<Object>, List<ModelCall>> runs = new LinkedHashMap<>();
    for (ModelCall call : recipe.models) {
      runs.computeIfAbsent(List.of(call.file(), call.source()), _ -> new ArrayList<>()).add(call);
    }
    for (List<ModelCall> calls : runs.values()) {
      String source = calls.getFirst().source();
      OptionalInt count = Objects.requireNonNull(views.get(source));
      models.add(new FrozenModel(calls, Objects.requireNonNull(made.get(source)), count));
      for (Field field : models.getLast().fields()) {
        made.put(field.name(), requireSane(field));
        views.put(field.name(), count);
      }
    }
    recipe.names.forEach(name -> shared.add(Objects.requireNonNull(made.remove(name))));
    for (Output<?> output : recipe.outputs) {
      if (output.isShared() && made.containsKey(output.lengthName())) {
        shared.add(Objects.requireNonNull(made.remove(output.lengthName())));
      }
    }
    hidden.addAll(made.values());
  }

  private static Field requireSane(Field field) {
    double bytes =
        field.shape().stream().mapToDouble(n -> n).reduce(field.type().byteSize(), (a, b) -> a * b);
    if (bytes > MAX_FIELD_BYTES) {
      throw new BatchbusException(
          "%s would be %s for each sample, and the limit is %s. Make it smaller"
              .formatted(field.name(), field.shape(), Units.bytes(MAX_FIELD_BYTES)));
    }
    return field;
  }

  public List<Field> sharedFields() {
    return shared;
  }

  public List<Field> hiddenFields() {
    return hidden;
  }

  /** Returns the fields that the recipe names, if the source has files for it. */
  public List<Field> recipeFields() {
    return shared.subList(0, preparer.isPresent() ? recipe.names.size() : 0);
  }

  public List<String> channelsLast() {
    return recipe.outputs.stream()
        .filter(each -> each.isShared() && each.chain().isChannelsLast())
        .map(Output::name)
        .toList();
  }

  /** Returns the fields that are decoded from a sample's file. Some may be hidden ones. */
  public List<Output<?>> outputs() {
    return preparer.isPresent() ? recipe.outputs : List.of();
  }

  public boolean hasModels() {
    return !models.isEmpty();
  }

  public Map<String, Long> counters() {
    Map<String, Long> counters =
        new HashMap<>(preparer.map(SamplePreparer::counters).orElse(Map.of()));
    models.forEach(
        model -> model.counters().forEach((name, count) -> counters.merge(name, count, Long::sum)));
    return counters;
  }

  public IndexedSource.RowWriter newWriter() {
    return new LayoutWriter();
  }

  @Override
  public void close() {
    models.forEach(FrozenModel::close);
  }

  private Function<String, MemorySegment> byName(List<MemorySegment> row) {
    return name -> row.get(Objects.requireNonNull(places.get(name)));
  }

  private final class LayoutWriter implements IndexedSource.RowWriter {
    private final Optional<SamplePreparer.Worker> media = preparer.map(SamplePreparer::newWorker);
    private final Scratch scratch = new Scratch();

    @Override
    public void write(
        long number, StoredSample fetched, SampleRandom random, List<MemorySegment> row)
        throws BadSampleException {
      writeAll(number, fetched, List.of(new RowTarget(this, random, row, _ -> {})));
    }

    @Override
    public void writeAll(long number, StoredSample fetched, List<RowTarget> targets)
        throws BadSampleException {
      int sample = (int) number;
      try {
        StoredSample stored =
            media.isPresent()
                ? media.get().write(sample, fetched, targets.stream().map(this::ofMedia).toList())
                : fetcher.readUnlessFetched(sample, fetched, scratch);
        for (RowTarget target : targets) {
          ((LayoutWriter) target.writer()).fillFromSource(sample, stored, target.row());
        }
      } finally {
        media.ifPresent(SamplePreparer.Worker::release);
      }
    }

    private SamplePreparer.Target ofMedia(RowTarget target) {
      LayoutWriter writer = (LayoutWriter) target.writer();
      return new SamplePreparer.Target(
          writer.media.orElseThrow(),
          target.random(),
          writer.layout().byName(target.row()),
          target.spentNs());
    }

    private RowLayout layout() {
      return RowLayout.this;
    }

    private void fillFromSource(int sample, StoredSample stored, List<MemorySegment> row)
        throws BadSampleException {
      for (int i = 0; i < sourceFields.size(); i++) {
        sourceFields.get(i).valueWriter().fill(sample, stored, row.get(firstSourceField + i));
      }
    }

    @Override
    public void verify(long sample, StoredSample fetched) throws BadSampleException {
      if (media.isPresent()) {
        media.get().verify((int) sample, fetched);
      }
    }

    @Override
    public void finish(List<List<MemorySegment>> rows) {
      models.forEach(
          model -> model.fill(rows.stream().map(RowLayout.this::byName).toList(), scratch));
    }

    @Override
    public void close() {
      media.ifPresent(SamplePreparer.Worker::close);
      scratch.close();
    }
  }
}
