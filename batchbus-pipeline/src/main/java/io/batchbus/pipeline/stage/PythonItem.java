package io.batchbus.pipeline.stage;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.pipeline.sample.VaryingTensors;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.Function;

/** One view of one row, and the value that its next Python step takes. */
record PythonItem(Function<String, MemorySegment> row, int view, VaryingTensors.Tensor value) {
  int sample() {
    return (int) row.apply(PythonStage.ORIGIN.name()).get(JAVA_LONG, 0);
  }

  /** Returns a seed that is not negative, for that call. */
  long seed(PythonCall call) {
    long ofRow = row.apply(PythonStage.ORIGIN.name()).getAtIndex(JAVA_LONG, 1);
    return SampleRandom.hash(SampleRandom.hash(ofRow, call.draws()), view) >>> 1;
  }

  /** Returns it with the result of some steps, as a worker has saved that. */
  PythonItem with(MemorySegment saved) {
    return new PythonItem(
        row, view, new VaryingTensors.Tensor(saved, List.of((int) saved.byteSize())));
  }
}
