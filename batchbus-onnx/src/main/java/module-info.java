import org.jspecify.annotations.NullMarked;

/** Lets a recipe run an ONNX model. */
@NullMarked
module io.batchbus.onnx {
  requires static org.jspecify;
  requires io.batchbus.pipeline;
  requires com.microsoft.onnxruntime;

  provides io.batchbus.pipeline.stage.Models with
      io.batchbus.onnx.OnnxModels;
}
