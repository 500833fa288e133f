package io.batchbus.pipeline.stage;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.ServiceLoader;

/** Runs ONNX models, in a module that is loaded only when a recipe has one. */
public interface Models {
  /** The length of an axis that a model leaves open. */
  long ANY = -1;

  static Models load() {
    return ServiceLoader.load(Models.class)
        .findFirst()
        .orElseThrow(
            () ->
                new BatchbusException(
                    "a model needs the module io.batchbus:batchbus-onnx. Add it to the class path"));
  }

  /** Loads the runtime, and returns its version. */
  String version();

  /** Throws {@link IllegalArgumentException} with the runtime's reason, as a model does. */
  Model open(Path file);

  /** An input or an output. It has no type if it is not a tensor of numbers. */
  record TensorSpec(Optional<ElementType> type, List<Long> shape) {}

  /** Values with their shape. */
  record Tensor(ElementType type, List<Long> shape, MemorySegment data) {}

  /** Any number of threads may run it at once, and each run stays on its caller's thread. */
  interface Model extends AutoCloseable {
    Map<String, TensorSpec> inputs();

    Map<String, TensorSpec> outputs();

    /** Runs it on native memory, and returns those outputs. */
    List<Tensor> run(String input, Tensor values, List<String> outputs);

    @Override
    void close();
  }
}
