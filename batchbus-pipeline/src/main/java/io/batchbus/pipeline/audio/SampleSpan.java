package io.batchbus.pipeline.audio;

/** A range of a recording's samples. The end is exclusive. */
record SampleSpan(long from, long to) {
  long length() {
    return to - from;
  }
}
