package io.batchbus.pipeline.recipe;

import io.batchbus.ElementType;
import io.batchbus.pipeline.audio.AudioChain;
import io.batchbus.pipeline.image.ImageChain;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.stage.ModelCall;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.protocol.Frame;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** What is made of each sample. All of it has been checked, as far as that needs no data. */
public final class CheckedRecipe {
  private static final int MAX_TEXT = 2000;

  final List<Output<ImageChain>> pictures = new ArrayList<>();
  final List<Output<AudioChain>> sounds = new ArrayList<>();
  final List<ModelCall> models = new ArrayList<>();

  /** The fields that consumers get, in the recipe's order. */
  final List<String> names = new ArrayList<>();

  MediaType mediaType = MediaType.IMAGE;
  boolean augments;
  private final RecipeValue written;
  private final Optional<String> builtInName;

  private CheckedRecipe(
      RecipeValue written, Optional<String> builtInName, Path folder, Optional<ElementType> type) {
    this.written = written;
    this.builtInName = builtInName;
    new RecipeReader(this, folder, type).read(written);
  }

  /** Checks a recipe. Its paths start from the folder, and a type overrides its own. */
  public static CheckedRecipe of(RecipeValue written, Path folder, Optional<ElementType> type) {
    return new CheckedRecipe(written, Optional.empty(), folder, type);
  }

  public static CheckedRecipe read(Path file, Optional<ElementType> type) {
    return of(RecipeFile.read(file), file.toAbsolutePath().resolveSibling(""), type);
  }

  /** Returns one of {@link BuiltInRecipes#NAMES}. */
  public static CheckedRecipe named(String name, OptionalInt side, Optional<ElementType> type) {
    return new CheckedRecipe(
        BuiltInRecipes.named(name, side), Optional.of(name), Path.of(""), type);
  }

  public MediaType mediaType() {
    return mediaType;
  }

  /** Returns whether it is a training recipe, with random steps. */
  public boolean augments() {
    return augments;
  }

  /** A built-in recipe is the default, and so gives way if a table has no images. */
  public boolean isBuiltIn() {
    return builtInName.isPresent();
  }

  List<Output<?>> outputs() {
    return Stream.<Output<?>>concat(pictures.stream(), sounds.stream()).toList();
  }

  /** Returns the normalisation's mean for each channel of the first picture, if there is one. */
  public List<Double> mean() {
    return ofFirstPicture(Normalize::mean);
  }

  public List<Double> deviation() {
    return ofFirstPicture(Normalize::deviation);
  }

  private List<Double> ofFirstPicture(Function<Normalize, List<Double>> values) {
    return pictures.stream()
        .limit(1)
        .map(Output::chain)
        .flatMap(chain -> values.apply(chain.normalize()).stream().limit(chain.channels()))
        .toList();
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
    Stream<ElementType> types =
        Stream.concat(
            pictures.stream().map(each -> each.chain().type()),
            sounds.stream().map(each -> each.chain().type()));
    settings.add(new Frame.Setting("dtype", joined(types.distinct())));
    if (!pictures.isEmpty()) {
      ImageChain first = pictures.getFirst().chain();
      settings.add(new Frame.Setting("size", first.size().map(Size::toString).orElse("as stored")));
      settings.add(new Frame.Setting("normalize", first.normalize().spelled(first.channels())));
    }
    if (!models.isEmpty()) {
      settings.add(
          new Frame.Setting("model", joined(models.stream().map(ModelCall::version).distinct())));
    }
    return settings;
  }

  @Override
  public String toString() {
    return builtInName.orElseGet(
        () ->
            joined(
                names.stream()
                    .map(
                        name ->
                            name
                                + " = "
                                + spelled(Objects.requireNonNull(written.entries().get(name))))));
  }

  private static RecipeValue spelled(RecipeValue field) {
    return field.entries().size() == 1 ? field.entries().values().iterator().next() : field;
  }

  private static String joined(Stream<?> things) {
    return things.map(Object::toString).collect(Collectors.joining(", "));
  }
}
