package io.batchbus.onnx;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtLoggingLevel;
import ai.onnxruntime.OrtSession;
import io.batchbus.BatchbusException;
import io.batchbus.os.linux.Environment;
import io.batchbus.pipeline.stage.Models;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Starts ONNX Runtime, without its telemetry. */
public final class OnnxModels implements Models {
  private static final String FOLDER_PROPERTY = "onnxruntime.native.path";
  private static final List<String> LIBRARIES =
      List.of("libonnxruntime.so", "libonnxruntime4j_jni.so");

  private static @Nullable OrtEnvironment environment;

  @Override
  public String version() {
    return environment().getVersion();
  }

  @Override
  public Model open(Path file) {
    try (OrtSession.SessionOptions options = newOptions()) {
      // The stream's threads each run a block. That scales better, and no bit depends on their
      // number.
      options.setIntraOpNumThreads(1);
      options.setSessionLogLevel(OrtLoggingLevel.ORT_LOGGING_LEVEL_FATAL);
      return new OnnxModel(environment(), environment().createSession(file.toString(), options));
    } catch (OrtException e) {
      throw OnnxModel.error(e);
    }
  }

  private static OrtSession.SessionOptions newOptions() {
    var _ = environment(); // Options would load the libraries their own way.
    return new OrtSession.SessionOptions();
  }

  private static synchronized OrtEnvironment environment() {
    if (environment == null) {
      // Only this keeps it from reporting as it starts; its own switch comes too late for that.
      Environment.set("ORT_DISABLE_TELEMETRY", "1");
      try {
        environment = System.getProperty(FOLDER_PROPERTY) == null ? startUnpacked() : start();
      } catch (IOException | OrtException | LinkageError e) {
        throw new BatchbusException(
            "cannot load ONNX Runtime (%s). It needs libstdc++, and a temporary folder that allows programs and has 100 MB free. Set TMPDIR to one"
                .formatted(Printable.of(e)),
            e);
      }
    }
    return environment;
  }

  /** Unpacks and deletes the libraries here. The runtime's own copies would outlive a kill. */
  private static OrtEnvironment startUnpacked() throws IOException, OrtException {
    Path folder = Files.createTempDirectory("batchbus-onnx");
    String platform =
        System.getProperty("os.arch").equals("aarch64") ? "linux-aarch64" : "linux-x64";
    try {
      for (String library : LIBRARIES) {
        try (InputStream bytes =
            OrtEnvironment.class.getResourceAsStream(
                "/ai/onnxruntime/native/%s/%s".formatted(platform, library))) {
          Files.copy(Objects.requireNonNull(bytes, library), folder.resolve(library));
        }
      }
      System.setProperty(FOLDER_PROPERTY, folder.toString());
      return start();
    } finally {
      System.clearProperty(FOLDER_PROPERTY);
      for (String library : LIBRARIES) {
        Files.deleteIfExists(folder.resolve(library));
      }
      Files.delete(folder);
    }
  }

  private static OrtEnvironment start() throws OrtException {
    OrtEnvironment started = OrtEnvironment.getEnvironment(OrtLoggingLevel.ORT_LOGGING_LEVEL_FATAL);
    started.setTelemetry(false);
    return started;
  }
}
