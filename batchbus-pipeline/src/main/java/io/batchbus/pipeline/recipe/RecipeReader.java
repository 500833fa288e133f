package io.batchbus.pipeline.recipe;

import static io.batchbus.pipeline.recipe.CheckedRecipe.KINDS;
import static io.batchbus.pipeline.recipe.CheckedRecipe.MEDIA_TYPES;

import io.batchbus.ElementType;
import io.batchbus.pipeline.recipe.step.NearestName;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.sample.Chain;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SampleKind;
import io.batchbus.pipeline.sample.TensorElements;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.stage.ModelCall;
import io.batchbus.pipeline.stage.PythonCall;
import io.batchbus.source.SampleRandom;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Parses the fields of a recipe, and reports the first mistake with its place. */
final class RecipeReader {
  private static final String VERSION = "version";
  private static final long FORMAT = 1;
  private static final int MAX_FIELDS = 32;
  private static final int MAX_VIEWS = 64;
  private static final Pattern NAME = Pattern.compile("[A-Za-z_][A-Za-z0-9_]{0,49}");
  private static final List<String> TAKEN = List.of("label", "index", "padding", "path", "__key__");
  private static final List<String> OPTIONS =
      Stream.concat(
              Stream.of("steps", "from", "views", "dtype", "channels_last"),
              KINDS.stream().flatMap(kind -> kind.fieldOptions().stream()))
          .toList();
  private static final List<String> PYTHON_INPUT =
      Stream.concat(OPTIONS.stream(), Stream.of("pillow")).toList();

  private final CheckedRecipe recipe;
  private final Path folder;
  private final Optional<ElementType> chosenType;
  private final boolean allowsPython;

  /** For each input, how many fields with Python steps are from it so far. */
  private final Map<String, Integer> pythonReaders = new HashMap<>();

  RecipeReader(
      CheckedRecipe recipe, Path folder, Optional<ElementType> chosenType, boolean allowsPython) {
    this.recipe = recipe;
    this.folder = folder;
    this.chosenType = chosenType;
    this.allowsPython = allowsPython;
  }

  static boolean canName(String field) {
    return NAME.matcher(field).matches() && !TAKEN.contains(field);
  }

  void read(RecipeValue written) {
    Map<String, RecipeValue> fields = written.entries();
    RecipeValue version = fields.remove(VERSION);
    if (version != null && !version.content().equals(FORMAT)) {
      throw version.mistake(
          "the recipe has version %s, and this release reads %d. Write version = %2$d, or upgrade Batchbus"
              .formatted(version, FORMAT));
    }
    if (fields.isEmpty() || fields.size() > MAX_FIELDS) {
      throw written.mistake(
          "a recipe needs 1 to %d fields, such as [image] with its steps = [...]"
              .formatted(MAX_FIELDS));
    }
    fields.forEach(this::readField);
    for (Output<?> output : recipe.outputs) {
      RecipeValue clash = fields.get(output.lengthName());
      if (clash != null) {
        throw clash.mistake(
            "%s is the true length of %s. Choose another name"
                .formatted(output.lengthName(), output.name()));
      }
    }
  }

  private void readField(String name, RecipeValue given) {
    if ((OPTIONS.contains(name) && !isOfOneKind(name)) || (!given.isTable() && !given.isList())) {
      throw given.mistake(
          "%s stands outside any field. Start a field with a line such as [image]%s"
              .formatted(name, OPTIONS.contains(name) ? "" : ". Only version = 1 may come before"));
    }
    if (!canName(name)) {
      throw given.mistake(
          "\"%s\" cannot name a field. Use letters, digits and _, and none of: %s"
              .formatted(name, String.join(", ", TAKEN)));
    }
    StepOptions field =
        new StepOptions(
            "the field " + name,
            given.isTable() ? given : new RecipeValue(Map.of("steps", given), given.place()),
            OPTIONS);
    if (!field.get("steps").isList()) {
      throw field.mustBe("steps", "a list in [ ]");
    }
    List<RecipeValue> steps = new ArrayList<>(field.get("steps").items());
    recipe.names.add(name);
    if (!endsWith(steps, ModelCall.STEP)) {
      readSteps(name, name, field, steps);
      return;
    }
    RecipeValue model = steps.removeLast();
    String source = steps.isEmpty() ? earlierField(field) : "the input of " + name;
    if (!steps.isEmpty()) {
      readSteps(name, source, field, steps);
    }
    recipe.calls.add(ModelCall.of(name, source, model, folder));
  }

  private static boolean isOfOneKind(String option) {
    return KINDS.stream().anyMatch(kind -> kind.fieldOptions().contains(option));
  }

  private static boolean endsWith(List<RecipeValue> steps, String step) {
    return !steps.isEmpty() && StepRegistry.nameOf(steps.getLast()).equals(step);
  }

  private void readSteps(String name, String output, StepOptions field, List<RecipeValue> steps) {
    if (allowsPython
        && endsWith(steps, PythonCall.STEP)
        && steps.getLast().entries().containsKey("host")) {
      readPython(name, output, field, steps);
      return;
    }
    recipe.kind = kindOf(name, field);
    Chain chain = chainOf(recipe.kind, steps, chosenType.orElse(typeOf(field)), field);
    Output.Reader reader = name.equals(output) ? Output.Reader.CONSUMER : Output.Reader.MODEL;
    add(new Output<>(output, viewsOf(field), reader, chain), steps);
    recipe.chains.add(chain);
  }

  private void readPython(String name, String output, StepOptions field, List<RecipeValue> steps) {
    StepOptions step = PythonCall.optionsOf(steps.removeLast());
    String source = field.has("from") ? field.text("from") : name;
    long draws = nextDraws(source);
    Optional<ElementType> wanted = Optional.empty();
    if (!steps.isEmpty() || MEDIA_TYPES.stream().map(MediaType::name).anyMatch(source::equals)) {
      recipe.kind = kindOf(name, field);
      Map<String, RecipeValue> options = PythonCall.inputOf(step).entries();
      recipe.kind.fieldOptions().stream()
          .filter(field::has)
          .forEach(option -> options.put(option, field.get(option)));
      StepOptions input =
          new StepOptions(
              "the field " + name,
              new RecipeValue(options, field.get("steps").place()),
              PYTHON_INPUT);
      Chain chain = chainOf(recipe.kind, steps, typeOf(input), input);
      source = "the Python input of " + name;
      add(new Output<>(source, viewsOf(field), Output.Reader.PYTHON, chain), steps);
      recipe.pythonFields.put(source, name);
      wanted = chosenType.or(() -> Optional.of(typeOf(field)).filter(_ -> field.has("dtype")));
    } else if (Stream.of("views", "dtype", "channels_last").anyMatch(field::has)) {
      throw field.mistake(
          "is what its function makes of %s. Leave views, dtype and channels_last out"
              .formatted(source));
    }
    PythonCall call =
        new PythonCall(output, source, step, draws, wanted, field.isOn("channels_last"));
    recipe.augments |= call.isRandom();
    recipe.calls.add(call);
    recipe.chains.add(call);
  }

  /** Fields from other inputs do not count, so recipes that differ in those draw alike here. */
  private long nextDraws(String source) {
    long place = pythonReaders.merge(source, 1, Integer::sum);
    return source.chars().asLongStream().reduce(place, SampleRandom::hash);
  }

  private void add(Output<?> output, List<RecipeValue> steps) {
    int place = recipe.outputs.stream().mapToInt(Output::count).sum();
    Chain chain = output.chain();
    List<?> parts = List.of(place, output.reader(), chain.type(), chain.isChannelsLast(), steps);
    recipe.identities.put(output.name(), parts.toString());
    recipe.outputs.add(output);
  }

  private String earlierField(StepOptions field) {
    List<String> earlier = recipe.names.subList(0, recipe.names.size() - 1);
    if (!field.has("from") || earlier.isEmpty()) {
      throw field.mistake(
          "gives its model nothing. Put steps before Onnx, or name an earlier field with from");
    }
    if (!earlier.contains(field.text("from"))) {
      throw field.mustBe(
          "from", "an earlier field. " + NearestName.hint(field.text("from"), earlier));
    }
    for (String option : List.of("views", "dtype", "channels_last")) {
      if (field.has(option)) {
        throw field.mistake("follows %s. Set %s there".formatted(field.text("from"), option));
      }
    }
    return field.text("from");
  }

  private static OptionalInt viewsOf(StepOptions field) {
    return field.has("views")
        ? OptionalInt.of(field.integer("views", 1, MAX_VIEWS))
        : OptionalInt.empty();
  }

  private static ElementType typeOf(StepOptions field) {
    return field.choice("dtype", TensorElements.TYPES, ElementType.FLOAT32);
  }

  private SampleKind<?> kindOf(String name, StepOptions field) {
    List<String> names = MEDIA_TYPES.stream().map(MediaType::name).toList();
    if (!field.has("from") && !names.contains(name)) {
      String others = String.join("\", \"", names.subList(0, names.size() - 1));
      throw field.mistake(
          "needs from = \"%s\" or \"%s\", or one of those as its name. %s"
              .formatted(others, names.getLast(), NearestName.hint(name, names)));
    }
    SampleKind<?> kind = KINDS.get(names.indexOf(field.choice("from", names, name)));
    if (!recipe.outputs.isEmpty() && !kind.equals(recipe.kind)) {
      throw field.mistake(
          "is from %s, and an earlier one from %s. Serve them as two streams"
              .formatted(kind.mediaType(), recipe.kind.mediaType()));
    }
    for (String option : OPTIONS) {
      if (field.has(option) && isOfOneKind(option) && !kind.fieldOptions().contains(option)) {
        throw field.mistake(
            "is from %s, which has no %s. Leave it out".formatted(kind.mediaType(), option));
      }
    }
    return kind;
  }

  private <S> Chain chainOf(
      SampleKind<S> kind, List<RecipeValue> written, ElementType type, StepOptions field) {
    StepSequence<S> steps = kind.steps().read(written, this::advice);
    recipe.augments |= steps.isRandom();
    return kind.chain(steps, type, field);
  }

  /** Explains a step that is known, but does not belong here. */
  private Optional<String> advice(String step) {
    return switch (step) {
      case ModelCall.STEP -> Optional.of("Onnx must be its field's last step");
      case PythonCall.STEP ->
          Optional.of(
              "only batchbus.load has Python steps, and not a recipe file, serve or Java. Pass it the function itself as a step");
      case "Mosaic", "CopyPaste", "SimpleCopyPaste" ->
          Optional.of(
              "%s joins several samples, which is not supported. Leave it out, or share a loader of your own"
                  .formatted(step));
      case "MixUp", "CutMix" ->
          Optional.of(
              "%s is each consumer's own. Give it the option %s"
                  .formatted(step, step.toLowerCase(Locale.ROOT)));
      case "ToTensor", "ToImage", "ToDtype", "PILToTensor" ->
          Optional.of(
              "every field is a tensor, of the field's dtype. Leave %s out".formatted(step));
      default ->
          KINDS.stream()
              .filter(kind -> kind.steps().names().contains(step))
              .findFirst()
              .map(
                  kind ->
                      "%s is a step for %s, and the field is from %s. Name the field %2$s, or set its from"
                          .formatted(step, kind.mediaType(), recipe.kind.mediaType()));
    };
  }
}
