package io.batchbus.pipeline.recipe;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.recipe.step.NearestName;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.sample.VaryingTensors;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.stage.FrozenModel;
import io.batchbus.pipeline.stage.ModelCall;
import io.batchbus.pipeline.stage.PythonCall;
import io.batchbus.pipeline.stage.PythonHost;
import io.batchbus.pipeline.stage.PythonInput;
import io.batchbus.pipeline.stage.PythonStage;
import io.batchbus.pipeline.stage.SharedResults;
import io.batchbus.pipeline.stage.Stage;
import io.batchbus.pipeline.stage.StageCall;
import io.batchbus.pipeline.stage.StageContext;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.StepOutput;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * Opens the stages of a recipe in its order, and finds out which fields there then are. Python
 * steps tell theirs only by running, so the first good sample goes through all stages.
 */
final class RecipeStages implements AutoCloseable {
  private static final long MAX_FIELD_BYTES = 1 << 30;

  /** Writes all of a sample's row that needs no stage. */
  interface TrialWriter {
    void write(int sample, Function<String, MemorySegment> row) throws BadSampleException;
  }

  private final CheckedRecipe recipe;
  private final Catalog catalog;
  private final SharedResults shared;
  private final List<Stage> stages = new ArrayList<>();
  private final Map<String, Field> made = new LinkedHashMap<>();
  private final Map<String, Field> columns = new LinkedHashMap<>();
  private final Map<String, OptionalInt> views = new HashMap<>();
  private final Map<String, VaryingTensors> varying = new HashMap<>();

  /** For a field whose function returns a dict or a list, the fields that take its place. */
  private final Map<String, List<String>> keys = new HashMap<>();

  private final List<String> channelsLast = new ArrayList<>();
  private Optional<PythonHost> host = Optional.empty();

  RecipeStages(CheckedRecipe recipe, Catalog catalog, SharedResults shared) {
    this.shared = shared;
    this.recipe = recipe;
    this.catalog = catalog;
  }

  /** Returns the name by which stages find a field of the source, which no recipe's field has. */
  static String columnName(String name) {
    return "the source's " + name;
  }

  void open(Optional<SamplePreparer> media, List<Field> sourceFields, TrialWriter writer) {
    media.ifPresent(each -> varying.putAll(each.varying()));
    media.ifPresent(each -> each.fields().forEach(this::add));
    recipe.outputs.forEach(output -> views.put(output.name(), output.views()));
    for (Field own : sourceFields) {
      columns.putIfAbsent(own.name(), own.withName(columnName(own.name())));
    }
    Optional<PythonCall> first = recipe.calls(PythonCall.class).findFirst();
    if (first.isEmpty()) {
      recipe.calls(ModelCall.class).forEach(this::openModel);
      return;
    }
    host = Optional.of(new PythonHost(first.get().host(), recipe.stallTimeout));
    add(PythonStage.ORIGIN);
    try (Arena arena = Arena.ofConfined();
        StageContext context = new StageContext()) {
      Map<String, MemorySegment> memory = new HashMap<>();
      Function<String, MemorySegment> row =
          name -> memory.computeIfAbsent(name, _ -> arena.allocate(bytesOf(name), Long.BYTES));
      SamplePreparer.Probe<Integer> written =
          sample -> {
            writer.write(sample, row);
            return sample;
          };
      written.ofFirstGood(catalog);
      int filled = 0;
      for (StageCall call : recipe.calls) {
        context.startBlock();
        switch (call) {
          case ModelCall model -> openModel(model);
          case PythonCall python -> {
            while (filled < stages.size()) {
              stages.get(filled++).fill(List.of(row), context);
            }
            openPython(python, row, context);
          }
        }
      }
    }
    var _ = takeOutput(); // The sample will come again.
  }

  private long bytesOf(String name) {
    return Stream.concat(made.values().stream(), columns.values().stream())
        .filter(field -> field.name().equals(name))
        .findFirst()
        .orElseThrow()
        .rowBytes();
  }

  /** Calls with the same file and source share one run. */
  private void openModel(ModelCall call) {
    List<ModelCall> alike =
        recipe
            .calls(ModelCall.class)
            .filter(each -> each.file().equals(call.file()) && each.source().equals(call.source()))
            .toList();
    if (!alike.getFirst().equals(call)) {
      return;
    }
    Field input = made.get(call.source());
    if (input == null) {
      throw call.step()
          .mistake("follows a function that returns a dict or a list. Return one array");
    }
    OptionalInt count = Objects.requireNonNull(views.get(call.source()));
    stages.add(new FrozenModel(alike, input, count));
    addFields(stages.getLast(), count);
  }

  private void openPython(
      PythonCall call, Function<String, MemorySegment> row, StageContext context) {
    String source = call.source();
    Field field = made.getOrDefault(source, columns.get(source));
    if (field == null) {
      List<String> names =
          Stream.of(List.of(recipe.kind.mediaType().name()), made.keySet(), columns.keySet())
              .flatMap(Collection::stream)
              .distinct()
              .filter(name -> !name.contains(" "))
              .toList();
      throw new BatchbusException(
          Printable.of(
              "the recipe's %s is from \"%s\", which is no earlier field and no column. %s"
                  .formatted(call.field(), source, NearestName.hint(source, names))));
    }
    OptionalInt count = views.getOrDefault(source, OptionalInt.empty());
    Optional<String> identity =
        Optional.ofNullable(
            made.containsKey(source) ? recipe.identities.get(source) : field.name());
    PythonInput input =
        new PythonInput(field, count, Optional.ofNullable(varying.get(source)), identity);
    PythonStage stage =
        new PythonStage(call, host.orElseThrow(), input, shared, catalog::describe, row, context);
    stages.add(stage);
    List<String> names = stage.fields().stream().map(Field::name).toList();
    for (String name : names.stream().map(RecipeStages::withoutPlaces).toList()) {
      boolean isTaken =
          made.keySet().stream().map(RecipeStages::withoutPlaces).anyMatch(name::equals)
              || recipe.names.contains(name);
      if (!name.equals(call.field()) && (isTaken || !RecipeReader.canName(name))) {
        throw new BatchbusException(
            "the function of %s returns a dict with the key \"%s\", and another field has that name. Rename the key"
                .formatted(call.field(), name));
      }
    }
    keys.put(call.field(), names);
    stage.channelsLast().forEach(channelsLast::add);
    addFields(stage, count);
  }

  /** The items of a list are the fields {@code name.0}, {@code name.1} and so on. */
  private static String withoutPlaces(String field) {
    return field.split("\\.", 2)[0];
  }

  private void addFields(Stage stage, OptionalInt count) {
    for (Field field : stage.fields()) {
      add(field);
      views.put(field.name(), count);
    }
  }

  private void add(Field field) {
    double bytes =
        field.shape().stream().mapToDouble(n -> n).reduce(field.type().byteSize(), (a, b) -> a * b);
    if (bytes > MAX_FIELD_BYTES) {
      throw new BatchbusException(
          "%s would be %s for each sample, and the limit is %s. Make it smaller"
              .formatted(field.name(), field.shape(), Units.bytes(MAX_FIELD_BYTES)));
    }
    made.put(field.name(), field);
  }

  /** Returns every field that is not the source's, by its name. */
  Map<String, Field> fields() {
    return new LinkedHashMap<>(made);
  }

  /** Returns the names of the fields that consumers get for one that the recipe names. */
  List<String> namesOf(String field) {
    return keys.getOrDefault(field, List.of(field));
  }

  List<String> channelsLast() {
    return channelsLast;
  }

  boolean isEmpty() {
    return stages.isEmpty();
  }

  boolean hasPython() {
    return host.isPresent();
  }

  void fill(List<Function<String, MemorySegment>> rows, StageContext context) {
    context.startBlock();
    stages.forEach(stage -> stage.fill(rows, context));
  }

  void addCounters(Map<String, Long> counters) {
    stages.forEach(
        stage -> stage.counters().forEach((name, count) -> counters.merge(name, count, Long::sum)));
  }

  List<StepOutput> takeOutput() {
    return host.map(PythonHost::takeOutput).orElse(List.of());
  }

  @Override
  public void close() {
    stages.forEach(Stage::close);
    host.ifPresent(PythonHost::close);
    varying.values().forEach(VaryingTensors::close);
  }
}
