/** Runs the frozen models of a recipe with ONNX Runtime. */
package io.batchbus.onnx;
