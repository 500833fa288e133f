package io.batchbus.planner;

/** Some samples, in an order. */
interface Order {
  long size();

  long sampleAt(long position);
}
