/** The paces at which all consumers read the same blocks in the same order. */
package io.batchbus.planner.lockstep;
