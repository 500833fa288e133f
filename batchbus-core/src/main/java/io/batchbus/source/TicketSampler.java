package io.batchbus.source;

/** Where an epoch may repeat samples, the planner hands out tickets. This tells their samples. */
public interface TicketSampler {
  long sampleOf(long ticket, SampleRandom random);

  /** Returns a sample to take the place of that ticket's, which is bad. */
  long replacementFor(long ticket, SampleRandom random);
}
