package io.batchbus.reader;

import java.util.BitSet;

/** A training set of a growing source. The reader's passes give it until the next trigger. */
public final class Trigger {
  private final int number;
  private final BitSet samples;
  private final BitSet newSamples;
  private final long epochsDone;
  private final boolean isResumed;

  Trigger(int number, BitSet samples, BitSet newSamples, long epochsDone, boolean isResumed) {
    this.number = number;
    this.samples = samples;
    this.newSamples = newSamples;
    this.epochsDone = epochsDone;
    this.isResumed = isResumed;
  }

  /** Returns its number, which counts from 0 and goes on after a checkpoint. */
  public int number() {
    return number;
  }

  /** Returns the numbers of the training set's samples, in rising order. */
  public long[] samples() {
    return samples.stream().asLongStream().toArray();
  }

  /** Returns the numbers of the samples that have come since the trigger before. */
  public long[] newSamples() {
    return newSamples.stream().asLongStream().toArray();
  }

  /** Returns whether it had fired before the checkpoint, and its training was not finished. */
  public boolean isResumed() {
    return isResumed;
  }

  /** Returns how many epochs of it were complete in that checkpoint; otherwise 0. */
  public long epochsDone() {
    return epochsDone;
  }
}
