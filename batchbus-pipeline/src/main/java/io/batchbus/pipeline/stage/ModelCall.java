package io.batchbus.pipeline.stage;

import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.recipe.step.StepOptions;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.zip.CRC32C;
import java.util.zip.CheckedInputStream;

/**
 * A field that a frozen model makes of another.
 *
 * @param step the options of the step, to point at in a message
 */
public record ModelCall(
    String field, String source, Path file, Optional<String> output, StepOptions step)
    implements StageCall {
  public static final String STEP = "Onnx";

  /** Reads the step. A relative path starts from the folder. */
  public static ModelCall of(String field, String source, RecipeValue step, Path folder) {
    StepOptions options = StepOptions.ofStep(step, List.of("model", "output"));
    String name = options.text("model");
    if (name.indexOf('\0') >= 0) {
      throw options.mustBe("model", "a path");
    }
    Path file =
        folder.resolve(
            name.replaceFirst(
                "^~(?=/)", Matcher.quoteReplacement(System.getProperty("user.home"))));
    if (!Files.isRegularFile(file)) {
      throw options.mistake("finds no model at %s. Check the path".formatted(file));
    }
    return new ModelCall(
        field,
        source,
        file,
        options.has("output") ? Optional.of(options.text("output")) : Optional.empty(),
        options);
  }

  /** Returns a text that changes when the model does. */
  public String version() {
    CRC32C sum = new CRC32C();
    try (InputStream input = new CheckedInputStream(Files.newInputStream(file), sum)) {
      return "%d bytes #%08x"
          .formatted(input.transferTo(OutputStream.nullOutputStream()), sum.getValue());
    } catch (IOException e) {
      throw step.mistake("cannot read %s. Check its permissions".formatted(file));
    }
  }
}
