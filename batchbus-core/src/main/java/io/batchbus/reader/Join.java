package io.batchbus.reader;

/** What a reader does when it arrives after the join window of the others' epoch has closed. */
public enum Join {
  /** Wait for their next epoch. */
  WAIT,
  /** Start with them where they are, and get the samples that it missed at the end of the epoch. */
  NOW
}
