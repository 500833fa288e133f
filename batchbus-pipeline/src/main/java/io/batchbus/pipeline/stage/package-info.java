/** Work that runs on a whole block of rows: ONNX models, and the Python steps of a job. */
package io.batchbus.pipeline.stage;
