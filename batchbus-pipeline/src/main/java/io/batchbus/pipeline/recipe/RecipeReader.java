package io.batchbus.pipeline.recipe;

import io.batchbus.ElementType;
import io.batchbus.pipeline.audio.AudioChain;
import io.batchbus.pipeline.audio.AudioSteps;
import io.batchbus.pipeline.image.ImageChain;
import io.batchbus.pipeline.image.ImageStep;
import io.batchbus.pipeline.image.ImageSteps;
import io.batchbus.pipeline.recipe.step.NearestName;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.TensorElements;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.stage.ModelCall;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Turns what was written into a recipe's fields, or points at the first mistake. */
final class RecipeReader {
  private static final String VERSION = "version";
  private static final long FORMAT = 1;
  private static final int MAX_FIELDS = 32;
  private static final int MAX_VIEWS = 64;
  private static final Pattern NAME = Pattern.compile("[A-Za-z_][A-Za-z0-9_]{0,49}");
  private static final List<String> TAKEN = List.of("label", "index", "padding", "path", "__key__");
  private static final List<String> MEDIA =
      Stream.of(MediaType.values()).map(MediaType::toString).toList();
  private static final List<String> OPTIONS =
      List.of("steps", "from", "views", "dtype", "channels_last");

  private final CheckedRecipe recipe;
  private final Path folder;
  private final Optional<ElementType> chosenType;

  RecipeReader(CheckedRecipe recipe, Path folder, Optional<ElementType> chosenType) {
    this.recipe = recipe;
    this.folder = folder;
    this.chosenType = chosenType;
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
    for (Output<?> output : recipe.outputs()) {
      RecipeValue clash = fields.get(output.lengthName());
      if (clash != null) {
        throw clash.mistake(
            "%s is the true length of %s. Choose another name"
                .formatted(output.lengthName(), output.name()));
      }
    }
  }

  private void readField(String name, RecipeValue given) {
    if (OPTIONS.contains(name) || (!given.isTable() && !given.isList())) {
      throw given.mistake(
          "%s stands outside any field. Start a field with a line such as [image]%s"
              .formatted(name, OPTIONS.contains(name) ? "" : ". Only version = 1 may come before"));
    }
    if (!NAME.matcher(name).matches() || TAKEN.contains(name)) {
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
    if (steps.isEmpty() || !StepRegistry.nameOf(steps.getLast()).equals(ModelCall.STEP)) {
      readChain(name, name, field, steps);
      return;
    }
    RecipeValue model = steps.removeLast();
    String source = steps.isEmpty() ? earlierField(field) : "the input of " + name;
    if (!steps.isEmpty()) {
      readChain(name, source, field, steps);
    }
    recipe.models.add(ModelCall.of(name, source, model, folder));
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

  private void readChain(String name, String output, StepOptions field, List<RecipeValue> steps) {
    MediaType mediaType = mediaTypeOf(name, field);
    OptionalInt views =
        field.has("views")
            ? OptionalInt.of(field.integer("views", 1, MAX_VIEWS))
            : OptionalInt.empty();
    ElementType own = field.choice("dtype", TensorElements.TYPES, ElementType.FLOAT32);
    ElementType type = chosenType.orElse(own);
    boolean isShared = name.equals(output);
    if (mediaType == MediaType.AUDIO) {
      AudioChain chain = new AudioChain(program(AudioSteps.ALL, steps), type);
      check(chain, field);
      recipe.sounds.add(new Output<>(output, views, isShared, chain));
      return;
    }
    StepRegistry<ImageStep> known =
        mediaType == MediaType.VIDEO ? ImageSteps.OF_VIDEOS : ImageSteps.OF_IMAGES;
    ImageChain chain = new ImageChain(program(known, steps), type, field.isOn("channels_last"));
    if (mediaType == MediaType.VIDEO && chain.clip().isEmpty()) {
      throw field.mistake("needs RandomClip or CenterClip as its first step");
    }
    recipe.pictures.add(new Output<>(output, views, isShared, chain));
  }

  private MediaType mediaTypeOf(String name, StepOptions field) {
    if (!field.has("from") && !MEDIA.contains(name)) {
      throw field.mistake(
          "needs from = \"image\", \"audio\" or \"video\", or one of those as its name. "
              + NearestName.hint(name, MEDIA));
    }
    List<MediaType> all = List.of(MediaType.values());
    MediaType mediaType = field.choice("from", all, all.get(Math.max(0, MEDIA.indexOf(name))));
    if (!recipe.outputs().isEmpty() && mediaType != recipe.mediaType) {
      throw field.mistake(
          "is from %s, and an earlier one from %s. Serve them as two streams"
              .formatted(mediaType, recipe.mediaType));
    }
    recipe.mediaType = mediaType;
    return mediaType;
  }

  private static void check(AudioChain chain, StepOptions field) {
    if (chain.crop().isEmpty()) {
      throw field.mistake(
          "needs RandomCrop, CenterCrop or StartCrop, so that all rows have one length");
    }
    if (chain.cropsBeforeResampling()) {
      throw field.mistake(
          "counts samples before it changes their rate. Put Resample before the crop");
    }
    if (chain.type() == ElementType.UINT8 || field.has("channels_last")) {
      throw field.mistake("is audio, which has no channels_last and is float32 or float16");
    }
  }

  private <T> StepSequence<T> program(StepRegistry<T> known, List<RecipeValue> steps) {
    StepSequence<T> program = known.read(steps, this::advice);
    recipe.augments |= program.isRandom();
    return program;
  }

  /** Explains a step that is known, but not here. */
  private Optional<String> advice(String step) {
    String home =
        ImageSteps.OF_IMAGES.names().contains(step)
            ? "image"
            : ImageSteps.OF_VIDEOS.names().contains(step)
                ? "video"
                : AudioSteps.ALL.names().contains(step) ? "audio" : "";
    return Optional.ofNullable(
        switch (step) {
          case ModelCall.STEP -> "Onnx must be its field's last step";
          case "MixUp", "CutMix" ->
              "%s is each consumer's own. Give it the option %s"
                  .formatted(step, step.toLowerCase(Locale.ROOT));
          case "ToTensor", "ToImage", "ToDtype", "PILToTensor" ->
              "every field is a tensor, of the field's dtype. Leave %s out".formatted(step);
          default ->
              home.isEmpty()
                  ? null
                  : "%s is a step for %s, and the field is from %s. Name the field %2$s, or set its from"
                      .formatted(step, home, recipe.mediaType);
        });
  }
}
