package io.batchbus.onnx;

import ai.onnxruntime.NodeInfo;
import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.TensorInfo;
import io.batchbus.ElementType;
import io.batchbus.pipeline.stage.Models;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.stream.LongStream;

/** A session of ONNX Runtime. */
final class OnnxModel implements Models.Model {
  private static final Map<OnnxJavaType, ElementType> TYPES =
      Map.of(
          OnnxJavaType.FLOAT, ElementType.FLOAT32,
          OnnxJavaType.DOUBLE, ElementType.FLOAT64,
          OnnxJavaType.FLOAT16, ElementType.FLOAT16,
          OnnxJavaType.BFLOAT16, ElementType.BFLOAT16,
          OnnxJavaType.BOOL, ElementType.BOOL,
          OnnxJavaType.UINT8, ElementType.UINT8,
          OnnxJavaType.INT8, ElementType.INT8,
          OnnxJavaType.INT16, ElementType.INT16,
          OnnxJavaType.INT32, ElementType.INT32,
          OnnxJavaType.INT64, ElementType.INT64);

  private final OrtEnvironment environment;
  private final OrtSession session;
  private final Map<String, Models.TensorSpec> inputs;
  private final Map<String, Models.TensorSpec> outputs;

  OnnxModel(OrtEnvironment environment, OrtSession session) throws OrtException {
    this.environment = environment;
    this.session = session;
    inputs = portsOf(session.getInputInfo());
    outputs = portsOf(session.getOutputInfo());
  }

  static IllegalArgumentException error(OrtException e) {
    return new IllegalArgumentException(
        String.valueOf(e.getMessage())
            .replaceFirst("^.*? - message: ", "")
            .replaceAll("\\s+", " ")
            .strip(),
        e);
  }

  private static Map<String, Models.TensorSpec> portsOf(Map<String, NodeInfo> nodes) {
    Map<String, Models.TensorSpec> ports = new LinkedHashMap<>();
    nodes.forEach(
        (name, node) ->
            ports.put(
                name,
                node.getInfo() instanceof TensorInfo tensor
                    ? new Models.TensorSpec(
                        Optional.ofNullable(TYPES.get(tensor.type)), shapeOf(tensor))
                    : new Models.TensorSpec(Optional.empty(), List.of())));
    return ports;
  }

  private static List<Long> shapeOf(TensorInfo tensor) {
    return LongStream.of(tensor.getShape()).boxed().toList();
  }

  @Override
  public Map<String, Models.TensorSpec> inputs() {
    return inputs;
  }

  @Override
  public Map<String, Models.TensorSpec> outputs() {
    return outputs;
  }

  @Override
  public List<Models.Tensor> run(String input, Models.Tensor values, List<String> wanted) {
    OnnxJavaType type =
        TYPES.keySet().stream()
            .filter(each -> TYPES.get(each) == values.type())
            .findAny()
            .orElseThrow();
    ByteBuffer memory = values.data().asByteBuffer().order(ByteOrder.nativeOrder());
    long[] shape = values.shape().stream().mapToLong(n -> n).toArray();
    try (OnnxTensor tensor = OnnxTensor.createTensor(environment, memory, shape, type);
        OrtSession.Result result = session.run(Map.of(input, tensor), Set.copyOf(wanted))) {
      return wanted.stream()
          .map(name -> copyOf((OnnxTensor) result.get(name).orElseThrow()))
          .toList();
    } catch (OrtException e) {
      throw error(e);
    }
  }

  private static Models.Tensor copyOf(OnnxTensor tensor) {
    return new Models.Tensor(
        Objects.requireNonNull(TYPES.get(tensor.getInfo().type)),
        shapeOf(tensor.getInfo()),
        MemorySegment.ofBuffer(tensor.getByteBuffer()));
  }

  @Override
  public void close() {
    try {
      session.close();
    } catch (OrtException e) {
      throw error(e);
    }
  }
}
