package io.batchbus.server;

import io.batchbus.planner.Action;

/** One of the planner's offers, and how many of a party's members have yet to use it. */
final class Loan {
  final Action.Offer offer;
  final Supply.Prepared content;

  /** Members that have neither taken it nor ended their epoch. */
  int untaken;

  /** Members that may still read it. */
  int users;

  /** Whether the planner knows that it was taken. */
  boolean settled;

  Loan(Action.Offer offer, Supply.Prepared content) {
    this.offer = offer;
    this.content = content;
  }
}
