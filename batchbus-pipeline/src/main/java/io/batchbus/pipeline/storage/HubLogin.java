package io.batchbus.pipeline.storage;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;

/** Finds the user's token where the Hub's own tools keep it. */
final class HubLogin {
  private HubLogin() {}

  /** Reads the file each time, so that a running stream notices a new login. */
  static Optional<String> token() {
    if (isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
      return Optional.empty();
    }
    Optional<String> token =
        variable("HF_TOKEN").or(() -> variable("HUGGING_FACE_HUB_TOKEN")).or(HubLogin::saved);
    // The JDK would refuse such a header with a message that quotes it.
    if (token.isPresent() && !token.get().matches("\\p{Graph}+")) {
      throw new BatchbusException(
          "the token for the Hub holds a space or an unusual character. Set HF_TOKEN again, or run: hf auth login");
    }
    return token;
  }

  static boolean isOn(String name) {
    return variable(name).filter(value -> value.matches("(?i)1|on|yes|true")).isPresent();
  }

  private static Optional<String> variable(String name) {
    return nonBlank(System.getenv().getOrDefault(name, ""));
  }

  private static Optional<String> nonBlank(String text) {
    return Optional.of(text.strip()).filter(stripped -> !stripped.isEmpty());
  }

  private static Optional<String> saved() {
    String folder =
        variable("HF_HOME")
            .orElseGet(() -> variable("XDG_CACHE_HOME").orElse("~/.cache") + "/huggingface");
    String name = variable("HF_TOKEN_PATH").orElse(folder + "/token");
    String home = variable("HOME").orElseGet(() -> System.getProperty("user.home"));
    Path file = Path.of(name.startsWith("~/") ? home + name.substring(1) : name);
    try {
      return Files.isRegularFile(file)
          ? nonBlank(Files.readString(file, ISO_8859_1))
          : Optional.empty();
    } catch (IOException e) {
      ProcessLimits.throwIfReached(e);
      throw new BatchbusException(
          "cannot read the Hub's token in %s. Check its permissions, or set HF_TOKEN"
              .formatted(Printable.of(file)),
          e);
    }
  }
}
