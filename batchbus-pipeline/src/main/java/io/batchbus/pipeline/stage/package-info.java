/** Work that runs on a whole block of rows: ONNX models. */
package io.batchbus.pipeline.stage;
