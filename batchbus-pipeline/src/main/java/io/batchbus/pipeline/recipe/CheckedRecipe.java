package io.batchbus.pipeline.recipe;

import io.batchbus.ElementType;
import io.batchbus.pipeline.audio.AudioKind;
import io.batchbus.pipeline.image.ImageKind;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.sample.Chain;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SampleKind;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.stage.ModelCall;
import io.batchbus.pipeline.stage.PythonCall;
import io.batchbus.pipeline.stage.StageCall;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.pipeline.video.VideoKind;
import io.batchbus.protocol.Frame;
import io.batchbus.spec.StreamSettings;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A recipe that has passed every check that needs no data. */
public final class CheckedRecipe {
  /** Every kind of sample. If several have a step's name, messages point to the first. */
  static final List<SampleKind<?>> KINDS =
      List.of(new ImageKind(), new AudioKind(), new VideoKind());

  public static final List<MediaType> MEDIA_TYPES =
      KINDS.stream().map(SampleKind::mediaType).toList();
  private static final int MAX_TEXT = 2000;

  final List<Output<?>> outputs = new ArrayList<>();
  final List<StageCall> calls = new ArrayList<>();

  /** What makes each field that is not a model's, in the recipe's order. */
  final List<Chain> chains = new ArrayList<>();

  /** For each output that Python steps read, the field that they make. */
  final Map<String, String> pythonFields = new HashMap<>();

  /** For each output, a text that is equal in the recipes whose outputs have the same values. */
  final Map<String, String> identities = new HashMap<>();

  /** The fields that consumers get, in the recipe's order. */
  final List<String> names = new ArrayList<>();

  SampleKind<?> kind = KINDS.getFirst();
  boolean augments;
  Duration stallTimeout = StreamSettings.DEFAULT_STALL_TIMEOUT;
  private final RecipeValue written;
  private final Optional<String> builtInName;

  private CheckedRecipe(
      RecipeValue written,
      Optional<String> builtInName,
      Path folder,
      Optional<ElementType> type,
      boolean allowsPython) {
    this.written = written;
    this.builtInName = builtInName;
    new RecipeReader(this, folder, type, allowsPython).read(written);
  }

  /** Checks a recipe. Its paths start from the folder, and a type overrides its own. */
  public static CheckedRecipe of(RecipeValue written, Path folder, Optional<ElementType> type) {
    return new CheckedRecipe(written, Optional.empty(), folder, type, false);
  }

  /** Checks a recipe from {@code load}, which alone may have Python steps. */
  public static CheckedRecipe ofLoad(
      RecipeValue written, Path folder, Optional<ElementType> type, Duration stallTimeout) {
    CheckedRecipe recipe = new CheckedRecipe(written, Optional.empty(), folder, type, true);
    recipe.stallTimeout = stallTimeout;
    return recipe;
  }

  public static CheckedRecipe read(Path file, Optional<ElementType> type) {
    return of(RecipeFile.read(file), file.toAbsolutePath().resolveSibling(""), type);
  }

  /** Returns one of {@link BuiltInRecipes#NAMES}. */
  public static CheckedRecipe named(String name, OptionalInt side, Optional<ElementType> type) {
    return new CheckedRecipe(
        BuiltInRecipes.named(name, side), Optional.of(name), Path.of(""), type, false);
  }

  public SampleKind<?> kind() {
    return kind;
  }

  /** Returns whether it is a training recipe, with random steps. */
  public boolean augments() {
    return augments;
  }

  /** Under a built-in recipe, a source without images is served undecoded and is no error. */
  public boolean isBuiltIn() {
    return builtInName.isPresent();
  }

  Chain firstChain() {
    return chains.getFirst();
  }

  /** Returns whether a field is made of a sample's file, and not only of its columns. */
  public boolean readsMedia() {
    return !outputs.isEmpty();
  }

  /** Returns whether it makes one picture of a sample by steps whose geometry is known. */
  public boolean canMoveAnnotations() {
    return kind instanceof ImageKind
        && calls.isEmpty()
        && outputs.size() == 1
        && outputs.getFirst().views().isEmpty();
  }

  public boolean hasPython() {
    return calls(PythonCall.class).findAny().isPresent();
  }

  <T extends StageCall> Stream<T> calls(Class<T> type) {
    return calls.stream().filter(type::isInstance).map(type::cast);
  }

  /** Returns what must be equal for two recipes to give the same. */
  public List<Frame.Setting> settings() {
    String text = toString();
    List<Frame.Setting> settings = new ArrayList<>();
    settings.add(
        new Frame.Setting(
            "recipe",
            text.length() > MAX_TEXT
                ? "%s... #%s".formatted(text.substring(0, MAX_TEXT), Digest.of(List.of(text)))
                : text));
    Stream<ElementType> types = chains.stream().map(Chain::type);
    settings.add(new Frame.Setting("dtype", joined(types.distinct())));
    settings.addAll(firstChain().settings());
    if (hasPython()) {
      Stream<String> wanted =
          calls(PythonCall.class).map(call -> call.wanted().map(String::valueOf).orElse("own"));
      settings.add(new Frame.Setting("python dtype", joined(wanted)));
    }
    List<ModelCall> models = calls(ModelCall.class).toList();
    if (!models.isEmpty()) {
      settings.add(
          new Frame.Setting("model", joined(models.stream().map(ModelCall::version).distinct())));
    }
    return settings;
  }

  @Override
  public String toString() {
    return builtInName.orElseGet(() -> joined(names.stream().map(this::textOf)));
  }

  private String textOf(String name) {
    RecipeValue field = Objects.requireNonNull(written.entries().get(name));
    Collection<RecipeValue> options = field.entries().values();
    return name + " = " + (options.size() == 1 ? options.iterator().next() : field);
  }

  private static String joined(Stream<?> things) {
    return things.map(Object::toString).collect(Collectors.joining(", "));
  }
}
