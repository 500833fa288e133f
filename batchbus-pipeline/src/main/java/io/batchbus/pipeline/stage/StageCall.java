package io.batchbus.pipeline.stage;

/** A recipe's request for a stage, which makes one field of another. */
public sealed interface StageCall permits ModelCall, PythonCall {
  String field();

  String source();
}
