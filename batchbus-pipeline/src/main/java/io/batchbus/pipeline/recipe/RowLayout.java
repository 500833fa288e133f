package io.batchbus.pipeline.recipe;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.sample.Chain;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.stage.PythonCall;
import io.batchbus.pipeline.stage.PythonStage;
import io.batchbus.pipeline.stage.SharedResults;
import io.batchbus.pipeline.stage.StageContext;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.RowSchema;
import io.batchbus.source.RowTarget;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StepOutput;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Stream;

/** Lays out and writes rows: the recipe's fields, the source's, and those only a stage reads. */
public final class RowLayout implements AutoCloseable {
  private final SampleFetcher fetcher;
  private final CheckedRecipe recipe;
  private final Optional<SamplePreparer> preparer;
  private final RecipeStages stages;
  private final List<SourceField> sourceFields;
  private final List<Field> shared = new ArrayList<>();
  private final List<Field> hidden = new ArrayList<>();
  private final Map<String, Integer> places = new HashMap<>();

  /** Other names by which writers and stages know shared fields. */
  private final Map<String, Integer> aliases = new HashMap<>();

  private final int firstSourceField;
  private int recipeFieldCount;

  public RowLayout(
      SampleFetcher fetcher,
      DecodeOptions decoding,
      SharedResults sharedResults,
      CheckedRecipe recipe,
      List<SourceField> sourceFields) {
    this.fetcher = fetcher;
    this.recipe = recipe;
    this.sourceFields = sourceFields;
    requireMedia(fetcher.catalog(), recipe);
    if (fetcher.catalog().annotations().arePresent() && !recipe.canMoveAnnotations()) {
      throw new BatchbusException(
          "boxes and masks follow one field of images, without views, a model or steps in Python, whose geometry is unknown. Use only built-in steps, or name the folder of the images and pass --mask-column none");
    }
    preparer =
        fetcher.catalog().hasMedia() && recipe.readsMedia()
            ? Optional.of(recipe.kind.newPreparer(fetcher, decoding, recipe.outputs))
            : Optional.empty();
    stages = new RecipeStages(recipe, fetcher.catalog(), sharedResults);
    if (preparer.isPresent() || !recipe.readsMedia()) {
      try {
        stages.open(
            preparer, sourceFields.stream().map(SourceField::field).toList(), this::writeTrial);
        addRecipe();
      } catch (RuntimeException e) {
        stages.close();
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
      aliases.putIfAbsent(RecipeStages.columnName(own.name()), shared.size());
      shared.add(own.withName(name));
    }
    Stream.concat(shared.stream(), hidden.stream())
        .forEach(field -> places.put(field.name(), places.size()));
    places.putAll(aliases);
  }

  private static void requireMedia(Catalog catalog, CheckedRecipe recipe) {
    if (!catalog.hasMedia() && !recipe.isBuiltIn() && recipe.readsMedia()) {
      List<String> names =
          catalog.sourceFields().stream().map(each -> each.field().name()).toList();
      throw new BatchbusException(
          Printable.of(
              "the recipe reads %s, and the source has only: %s. Name the one to decode with --media-column"
                  .formatted(recipe.kind.mediaType(), String.join(", ", names))));
    }
  }

  private void addRecipe() {
    Map<String, Field> made = stages.fields();
    recipe.names.stream()
        .flatMap(name -> stages.namesOf(name).stream())
        .forEach(name -> shared.add(Objects.requireNonNull(made.remove(name))));
    recipeFieldCount = shared.size();
    for (Output<?> output : recipe.outputs) {
      String name = recipe.pythonFields.getOrDefault(output.name(), output.name()) + "_length";
      boolean isFree = shared.stream().noneMatch(field -> field.name().equals(name));
      if (output.reader() != Output.Reader.MODEL
          && isFree
          && made.containsKey(output.lengthName())) {
        Field length = made.remove(output.lengthName());
        aliases.put(length.name(), shared.size());
        shared.add(length.withName(name));
      }
    }
    extras().keySet().forEach(name -> shared.add(Objects.requireNonNull(made.remove(name))));
    hidden.addAll(made.values());
  }

  /** Writes a row before there is a layout. Its fields have the names that stages know. */
  private void writeTrial(int sample, Function<String, MemorySegment> row)
      throws BadSampleException {
    try (LayoutWriter writer = new LayoutWriter()) {
      SampleRandom random = new SampleRandom(0);
      List<SamplePreparer.Target> targets =
          writer.media.stream()
              .map(own -> new SamplePreparer.Target(own, random, row, _ -> {}))
              .toList();
      StoredSample stored = writer.read(sample, StoredSample.NOTHING, targets);
      for (SourceField each : sourceFields) {
        each.valueWriter()
            .fill(sample, stored, row.apply(RecipeStages.columnName(each.field().name())));
      }
      PythonStage.writeOrigin(row.apply(PythonStage.ORIGIN.name()), sample, random);
    }
  }

  public List<Field> sharedFields() {
    return shared;
  }

  /** Returns the roles of the fields that are decoded beside the recipe's own. */
  public Map<String, RowSchema.Role> extras() {
    return preparer.map(SamplePreparer::extras).orElse(Map.of());
  }

  public List<Field> hiddenFields() {
    return hidden;
  }

  /** Returns the fields that the recipe names, if the source has files for it. */
  public List<Field> recipeFields() {
    return shared.subList(0, recipeFieldCount);
  }

  public List<String> channelsLast() {
    Stream<String> decoded =
        recipe.outputs.stream()
            .filter(each -> each.isShared() && each.chain().isChannelsLast())
            .map(Output::name);
    return Stream.concat(decoded, stages.channelsLast().stream()).toList();
  }

  /** Returns the chain whose mean and deviation suit all pictures of bytes, if there is one. */
  public Optional<Chain> commonScaling() {
    List<Chain> chains = recipeFields().stream().flatMap(this::scalingOf).toList();
    Chain first = chains.isEmpty() ? recipe.firstChain() : chains.getFirst();
    boolean isCommon =
        chains.stream()
            .filter(each -> each.mean().size() == first.mean().size())
            .allMatch(
                each ->
                    each.mean().equals(first.mean()) && each.deviation().equals(first.deviation()));
    return Optional.of(first).filter(_ -> isCommon);
  }

  /** Returns the field's chain, if a consumer could normalise the field by it. */
  private Stream<Chain> scalingOf(Field field) {
    List<Integer> shape = field.shape();
    if (field.type() != ElementType.UINT8 || shape.size() < 3) {
      return Stream.empty();
    }
    int channels = shape.get(shape.size() - (channelsLast().contains(field.name()) ? 1 : 3));
    return Stream.<Chain>concat(
            recipe.outputs.stream()
                .filter(each -> each.name().equals(field.name()))
                .map(Output::chain),
            recipe
                .calls(PythonCall.class)
                .filter(call -> stages.namesOf(call.field()).contains(field.name())))
        .filter(chain -> chain.mean().size() == channels);
  }

  /** Returns the fields that are decoded from a sample's file. Some may be hidden ones. */
  public List<Output<?>> outputs() {
    return preparer.isPresent() ? recipe.outputs : List.of();
  }

  public boolean hasStages() {
    return !stages.isEmpty();
  }

  /** Returns what Python steps have printed or warned of since the last call. */
  public List<StepOutput> takeOutput() {
    return stages.takeOutput();
  }

  public Map<String, Long> counters() {
    Map<String, Long> counters =
        new HashMap<>(preparer.map(SamplePreparer::counters).orElse(Map.of()));
    stages.addCounters(counters);
    return counters;
  }

  public IndexedSource.RowWriter newWriter() {
    return new LayoutWriter();
  }

  @Override
  public void close() {
    stages.close();
  }

  private Function<String, MemorySegment> byName(List<MemorySegment> row) {
    return name -> row.get(Objects.requireNonNull(places.get(name)));
  }

  private final class LayoutWriter implements IndexedSource.RowWriter {
    private final Optional<SamplePreparer.Worker> media = preparer.map(SamplePreparer::newWorker);
    private final Scratch scratch = new Scratch();
    private final StageContext context = new StageContext();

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
      List<SamplePreparer.Target> decoded = targets.stream().flatMap(this::ofMedia).toList();
      try {
        StoredSample stored = read(sample, fetched, decoded);
        for (RowTarget target : targets) {
          ((LayoutWriter) target.writer()).complete(sample, stored, target);
        }
      } finally {
        decoded.stream().findFirst().ifPresent(first -> first.worker().release());
      }
    }

    /** A recipe that reads only columns has no target, and no decoder. */
    private StoredSample read(int sample, StoredSample fetched, List<SamplePreparer.Target> targets)
        throws BadSampleException {
      return targets.isEmpty()
          ? fetcher.readUnlessFetched(sample, fetched, scratch)
          : targets.getFirst().worker().write(sample, fetched, targets);
    }

    private Stream<SamplePreparer.Target> ofMedia(RowTarget target) {
      LayoutWriter writer = (LayoutWriter) target.writer();
      Function<String, MemorySegment> row = writer.layout().byName(target.row());
      return writer.media.stream()
          .map(own -> new SamplePreparer.Target(own, target.random(), row, target.spentNs()));
    }

    private RowLayout layout() {
      return RowLayout.this;
    }

    private void complete(int sample, StoredSample stored, RowTarget target)
        throws BadSampleException {
      List<MemorySegment> row = target.row();
      for (int i = 0; i < sourceFields.size(); i++) {
        sourceFields.get(i).valueWriter().fill(sample, stored, row.get(firstSourceField + i));
      }
      if (stages.hasPython()) {
        PythonStage.writeOrigin(
            byName(row).apply(PythonStage.ORIGIN.name()), sample, target.random());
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
      stages.fill(rows.stream().map(RowLayout.this::byName).toList(), context);
    }

    @Override
    public void close() {
      media.ifPresent(SamplePreparer.Worker::close);
      scratch.close();
      context.close();
    }
  }
}
