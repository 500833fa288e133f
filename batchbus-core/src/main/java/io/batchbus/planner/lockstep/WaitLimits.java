package io.batchbus.planner.lockstep;

/** How long any pace waits for a consumer that is plainly not coming. */
final class WaitLimits {
  /** Clients send a heartbeat twice a second. */
  static final long FROZEN_AFTER_NS = 3_000_000_000L;

  /** For one that has not started, has abandoned a pass, or is busy elsewhere. */
  static final long GRACE_NS = 2_000_000_000L;

  /** For a sequential pass left open by one that is busy elsewhere, as after a sanity check. */
  static final long FORGOTTEN_AFTER_NS = 10_000_000_000L;

  private WaitLimits() {}
}
