package io.batchbus.pipeline.audio;

/** Samples of a recording, from one up to another. */
public record Span(long from, long to) {
  long length() {
    return to - from;
  }
}
