package io.batchbus.planner.order;

/** Some samples, in an order. */
public interface SampleSequence {
  long size();

  long sampleAt(long position);
}
